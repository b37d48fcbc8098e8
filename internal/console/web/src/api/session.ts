// Who is logged in, what they may be offered, and which virtual host they look at.
import { Store, useStore } from "../lib/store";
import { path } from "../lib/url";
import { change, get, identity, post } from "./client";
import type { Identity } from "./types";

export type Role = "administrator" | "monitoring" | "policymaker";

/** Decides what is offered. The broker decides what is allowed. */
export function hasRole(role: Role): boolean {
  return identity.value?.tags.some((tag) => tag === role || tag === "administrator") ?? false;
}

export async function logIn(username: string, password: string): Promise<void> {
  identity.set(await post<Identity>("/login", { username, password }));
}

export async function logOut(): Promise<void> {
  await change("POST", "/logout");
  identity.set(null);
}

const storageKey = "leveret.vhost";

/** The names of the virtual hosts that the user can see. */
export const vhosts = new Store<string[]>([]);
/** Empty for all of them. */
export const chosenVhost = new Store(sessionStorage.getItem(storageKey) ?? "");
chosenVhost.subscribe(() => sessionStorage.setItem(storageKey, chosenVhost.value));

export async function loadVhosts(signal: AbortSignal): Promise<string[]> {
  const names = (await get<{ name: string }[]>("/vhosts?columns=name", signal)).map(({ name }) => name).sort();
  vhosts.set(names);
  if (!names.includes(chosenVhost.value)) chosenVhost.set("");
  return names;
}

/** Narrows a list's URL to the chosen virtual host, and says whether rows need to name theirs. */
export function useScope(): { suffix: string; showVhost: boolean } {
  const vhost = useStore(chosenVhost);
  const several = useStore(vhosts).length > 1;
  return { suffix: vhost && path`/${vhost}`, showVhost: several && !vhost };
}
