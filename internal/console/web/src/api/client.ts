import { Store } from "../lib/store";
import type { Identity } from "./types";

/** Only reads time out: a large import or move takes as long as it takes. */
const readTimeout = 10_000;

/** Undefined until the broker has said, and null when nobody is logged in. */
export const identity = new Store<Identity | null | undefined>(undefined);
export const reachable = new Store(true);
/** Counts the changes made from this console, so that what is on show can reload at once. */
export const changes = new Store(0);

export function refresh(): void {
  changes.set(changes.value + 1);
}

export class ApiError extends Error {
  constructor(
    readonly status: number,
    reason: string,
  ) {
    super(reason);
  }
}

export class Unreachable extends Error {
  constructor() {
    super("The broker cannot be reached.");
  }
}

async function refusal(response: Response): Promise<ApiError> {
  const body: { reason?: string } = await response.json().catch(() => ({}));
  // A missing permission is a 401 too, as in RabbitMQ.
  if (response.status === 401 && body.reason === "Login failed") identity.set(null);
  return new ApiError(response.status, body.reason ?? `The broker answered with status ${response.status}.`);
}

function isJSON(response: Response): boolean {
  return response.headers.get("Content-Type") === "application/json";
}

async function send(url: string, init: RequestInit): Promise<Response> {
  // A browser resolves these segments, even when escaped, and the request would reach some other thing.
  if (/^[^?]*\/\.\.?(\/|\?|$)/.test(url)) throw new Error('A browser cannot ask for a name that is "." or "..".');
  // The cookie counts only with this header, which no other site can add.
  const headers = { "X-Requested-With": "leveret", "Content-Type": "application/json", ...init.headers };
  const response = await fetch(`api${url}`, { ...init, headers, cache: "no-store" }).catch((error: Error) => {
    if (error.name === "AbortError") throw error;
  });
  // A proxy answers for a broker that is down with one of these. The broker's own 503, as in an alarm, is JSON.
  if (!response || ([502, 503, 504].includes(response.status) && !isJSON(response))) {
    reachable.set(false);
    throw new Unreachable();
  }
  reachable.set(true);
  if (!response.ok) throw await refusal(response);
  return response;
}

type Reviver = Parameters<typeof JSON.parse>[1];

export async function get<T>(url: string, cancel?: AbortSignal, reviver?: Reviver): Promise<T> {
  const timeout = AbortSignal.timeout(readTimeout);
  const response = await send(url, { signal: cancel ? AbortSignal.any([cancel, timeout]) : timeout });
  return JSON.parse(await response.text(), reviver);
}

export async function download(url: string): Promise<Blob> {
  return (await send(url, {})).blob();
}

/** Sends a file as it is, and anything else as JSON. */
export async function change(
  method: "PUT" | "POST" | "DELETE",
  url: string,
  body?: object,
  headers?: Record<string, string>,
): Promise<Response> {
  const response = await send(url, { method, headers, body: body instanceof File ? body : JSON.stringify(body) });
  refresh();
  return response;
}

export async function post<T>(url: string, body: object): Promise<T> {
  return (await change("POST", url, body)).json();
}

/** A PUT that fails if the user or virtual host exists, where a plain one would overwrite it. */
export async function create(url: string, body: object): Promise<void> {
  await change("PUT", url, body, { "If-None-Match": "*" });
}

/** A PUT that changes only the fields given, and fails if the user or virtual host is gone. */
export async function update(url: string, body: object): Promise<void> {
  await change("PUT", url, body, { "If-Match": "*" });
}
