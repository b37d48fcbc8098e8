import type { Exchange, Queue } from "./types";

/** An argument's value, or else that of the policy key that stands for it. */
export function setting(of: Queue | Exchange, key: string): unknown {
  return of.arguments[`x-${key}`] ?? of.arguments[key] ?? of.effective_policy_definition?.[key];
}
