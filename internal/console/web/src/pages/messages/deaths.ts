import type { Message } from "../../api/types";

export interface Death {
  queue: string;
  reason: string;
  count?: number;
  /** In seconds since 1970. */
  time?: number;
  exchange?: string;
}

/** Newest first. A publisher can put anything in x-death, so only well-formed entries count. */
export function deathsOf(message: Message): Death[] {
  const header = message.properties.headers?.["x-death"];
  if (!Array.isArray(header)) return [];
  return header
    .filter((entry) => typeof entry?.queue === "string" && typeof entry.reason === "string")
    .map(({ queue, reason, count, time, exchange }) => ({
      queue,
      reason,
      count: typeof count === "number" ? count : undefined,
      time: typeof time === "number" ? time : undefined,
      exchange: typeof exchange === "string" ? exchange : undefined,
    }));
}
