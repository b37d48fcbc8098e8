import { get } from "../../api/client";
import { queuePath } from "../../api/paths";
import type { Binding, Exchange, Paged, Queue } from "../../api/types";
import { path, type Query, withQuery } from "../../lib/url";

/** A picture of more than this cannot be read. */
export const mostQueues = 60;
const largestPage = 500;

export interface Topology {
  exchanges: Exchange[];
  queues: Queue[];
  bindings: Binding[];
  /** How many queues match, drawn or not. */
  matching: number;
  /** Some bindings are missing, because there are too many or a request failed. */
  partial: boolean;
}

/** Fetches a bounded part of a virtual host: the first queues whose names contain search, and what leads to them. */
export async function loadTopology(vhost: string, search: string, signal: AbortSignal): Promise<Topology> {
  const page = <T>(url: string, query: Query = {}): Promise<Paged<T>> =>
    get(withQuery(url, { page: 1, page_size: largestPage, ...query }), signal);

  const [exchanges, queues] = await Promise.all([
    page<Exchange>(path`/exchanges/${vhost}`),
    page<Queue>(path`/queues/${vhost}`, { name: search, sort: "name", page_size: mostQueues }),
  ]);
  // Listing every binding costs as much as there are queues, so a part of the host asks queue by queue.
  const whole = !search && queues.filtered_count <= mostQueues;
  const sources = whole ? [path`/bindings/${vhost}`] : queues.items.map((queue) => `${queuePath(queue)}/bindings`);
  // A queue may be deleted between the two requests.
  const pages = await Promise.allSettled(sources.map((url) => page<Binding>(url)));
  return {
    exchanges: exchanges.items,
    queues: queues.items,
    bindings: pages.flatMap((result) => (result.status === "fulfilled" ? result.value.items : [])),
    matching: queues.filtered_count,
    partial: pages.some((result) => result.status === "rejected" || result.value.filtered_count > largestPage),
  };
}
