// Turns a topology into boxes and arrows, and places them.
import { graphlib, layout } from "@dagrejs/dagre";
import { setting } from "../../api/setting";
import type { Topology } from "./load";

export const boxSize = { width: 184, height: 46 };
const labelCharacterWidth = 6.8;
const longestLabel = 26;

export interface Box {
  kind: "exchange" | "queue";
  name: string;
}

export interface Arrow {
  kind: "binding" | "dead-letter" | "alternate";
  from: Box;
  to: Box;
  /** The routing keys of all the bindings that it stands for. */
  keys: string[];
}

export interface Graph {
  boxes: Box[];
  arrows: Arrow[];
}

export interface Point {
  x: number;
  y: number;
}

export interface Placed {
  width: number;
  height: number;
  /** Each point is a centre. */
  boxes: (Box & Point)[];
  arrows: (Arrow & Point & { label: string; points: Point[] })[];
}

export const idOf = ({ kind, name }: Box): string => `${kind} ${name}`;
const exchange = (name: string): Box => ({ kind: "exchange", name });
const queue = (name: string): Box => ({ kind: "queue", name });

export function shorten(text: string, most: number): string {
  const characters = [...text];
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : text;
}

/** Leaves out the default exchange's bindings, and exchanges that nothing is joined to. */
export function graphOf({ exchanges, queues, bindings }: Topology): Graph {
  const boxes = new Map(queues.map(({ name }) => [idOf(queue(name)), queue(name)]));
  const arrows = new Map<string, Arrow>();
  const join = (kind: Arrow["kind"], from: Box, to: Box, key: unknown): void => {
    const id = JSON.stringify([kind, from, to]);
    const arrow = arrows.get(id) ?? { kind, from, to, keys: [] };
    if (typeof key === "string" && key) arrow.keys.push(key);
    arrows.set(id, arrow);
    boxes.set(idOf(from), from).set(idOf(to), to);
  };

  for (const { source, destination, destination_type, routing_key } of bindings) {
    if (source) join("binding", exchange(source), { kind: destination_type, name: destination }, routing_key);
  }
  for (const dying of queues) {
    const target = setting(dying, "dead-letter-exchange");
    const key = setting(dying, "dead-letter-routing-key");
    if (target === "" && typeof key === "string") join("dead-letter", queue(dying.name), queue(key), undefined);
    else if (typeof target === "string") join("dead-letter", queue(dying.name), exchange(target), key);
  }
  for (const first of exchanges) {
    const target = setting(first, "alternate-exchange");
    if (typeof target === "string") join("alternate", exchange(first.name), exchange(target), undefined);
  }
  return { boxes: [...boxes.values()], arrows: [...arrows.values()] };
}

export function place({ boxes, arrows }: Graph): Placed {
  const graph = new graphlib.Graph({ multigraph: true });
  graph.setGraph({ rankdir: "LR", nodesep: 18, ranksep: 44, marginx: 20, marginy: 20 });
  for (const box of boxes) graph.setNode(idOf(box), { ...box, ...boxSize });
  for (const arrow of arrows) {
    const [first = "", ...others] = arrow.keys;
    const label = shorten(first, longestLabel) + (others.length ? ` +${others.length}` : "");
    const size = { width: label.length * labelCharacterWidth + 1, height: 16, labelpos: "c" };
    graph.setEdge(idOf(arrow.from), idOf(arrow.to), { ...arrow, label, ...size }, arrow.kind);
  }
  layout(graph);
  const { width = 0, height = 0 } = graph.graph();
  return {
    width,
    height,
    boxes: graph.nodes().map((id) => graph.node(id)),
    arrows: graph.edges().map((edge) => graph.edge(edge)),
  };
}
