import { Store } from "./store";
import { type Query, withQuery } from "./url";

/** The fragment of the page's URL. Its paths are those of RabbitMQ's console, so bookmarks carry over. */
export interface Route {
  path: string;
  segments: string[];
  query: Record<string, string>;
}

function current(): Route {
  const [path = "", search] = location.hash.slice(1).split("?");
  const query = Object.fromEntries(new URLSearchParams(search));
  try {
    return { path, query, segments: path.split("/").slice(1).map(decodeURIComponent) };
  } catch {
    return { path, query, segments: [path] }; // A broken escape matches no page.
  }
}

export const route = new Store(current());
addEventListener("hashchange", () => route.set(current()));

export function navigate(href: string): void {
  location.hash = href;
}

/** Changes the query without adding to the browser's history. */
export function updateQuery(change: Query): void {
  const { path, query } = route.value;
  history.replaceState(null, "", withQuery(`#${path}`, { ...query, ...change }));
  route.set(current());
}
