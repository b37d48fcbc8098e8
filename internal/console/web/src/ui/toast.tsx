import type { VNode } from "preact";
import { Store, useStore } from "../lib/store";

const lifetime = 5000;
const latest = new Store("");
let timer: number | undefined;

export function toast(message: string): void {
  latest.set(message);
  clearTimeout(timer);
  timer = setTimeout(() => latest.set(""), lifetime);
}

export function Toast(): VNode {
  return <output class="toast">{useStore(latest)}</output>;
}
