import { useEffect, useState } from "preact/hooks";
import { changes, get, Unreachable } from "./client";

export const everySecond = 1000;
export const rarely = 5000;
export const onlyAfterChanges = Number.POSITIVE_INFINITY;

/** A slow answer stretches the interval, so that one page never takes more than this share of the broker's time. */
const busiestShare = 0.25;

export interface Polled<T> {
  data?: T;
  error?: Error;
}

/**
 * Calls load now, after each change made from this console, and at each interval while the tab is visible.
 * It starts again when key changes. The last data stays until there is newer, so that nothing flickers.
 */
export function usePolled<T>(key: string, load: (signal: AbortSignal) => Promise<T>, interval: number): Polled<T> {
  const [state, setState] = useState<Polled<T>>({});

  useEffect(() => {
    let timer: number | undefined;
    let running: AbortController | undefined;
    const stop = (): void => {
      clearTimeout(timer);
      running?.abort();
    };
    const poll = async (): Promise<void> => {
      stop();
      running = new AbortController();
      const { signal } = running;
      const started = performance.now();
      const result = await load(signal).then(
        (data) => ({ data, error: undefined }),
        (error: Error) => ({ error }),
      );
      if (signal.aborted) return;
      setState((previous) => ({ ...previous, ...result }));
      const wait = result.error instanceof Unreachable ? everySecond : interval;
      if (document.hidden || wait === onlyAfterChanges) return;
      const took = performance.now() - started;
      timer = setTimeout(poll, Math.min(Math.max(wait, took / busiestShare) - took, wait * 10));
    };
    const resume = (): void => {
      if (!document.hidden) poll();
    };

    poll();
    const unsubscribe = changes.subscribe(poll);
    document.addEventListener("visibilitychange", resume);
    return () => {
      stop();
      unsubscribe();
      document.removeEventListener("visibilitychange", resume);
    };
  }, [key, interval]);

  return state;
}

export function useResource<T>(url: string, interval = everySecond): Polled<T> {
  return usePolled(url, (signal) => get<T>(url, signal), interval);
}
