import type { VNode } from "preact";
import { useMemo } from "preact/hooks";
import { exchangePath, queuePath } from "../../api/paths";
import { count, plural } from "../../lib/format";
import type { TestedRoute } from "../../parts/route-tester";
import { exchangeTitle } from "../../ui/links";
import { type Box, boxSize, graphOf, idOf, type Point, place, shorten } from "./graph";
import type { Topology } from "./load";

const longestName = 22;
const arrowKinds = ["binding", "dead-letter", "alternate"] as const;

/** Rounds the corners of a line through the points. */
function curve(points: Point[]): string {
  const steps = points.map(({ x, y }, i) => {
    const next = points[i + 1];
    if (i === 0) return `M${x},${y}`;
    return next ? `Q${x},${y} ${(x + next.x) / 2},${(y + next.y) / 2}` : `L${x},${y}`;
  });
  return steps.join("");
}

function caption({ kind, name }: Box, { exchanges, queues }: Topology): string {
  if (kind === "exchange") return `${exchanges.find((other) => other.name === name)?.type ?? "unknown"} exchange`;
  const queue = queues.find((other) => other.name === name);
  return queue ? `${count(queue.messages_ready)} ready · ${plural(queue.consumers, "consumer")}` : "queue";
}

function isOn(route: TestedRoute | undefined, { kind, name }: Box): boolean {
  return kind === "queue"
    ? Boolean(route?.queues.includes(name))
    : Boolean(route?.steps.some(({ source }) => source === name));
}

function follows(route: TestedRoute | undefined, from: Box, to: Box): boolean {
  return (route?.steps ?? []).some(
    (step) =>
      from.kind === "exchange" &&
      from.name === step.source &&
      to.kind === step.destination_type &&
      to.name === step.destination,
  );
}

export function Legend(): VNode {
  return (
    <>
      {arrowKinds.map((kind) => (
        <span key={kind} class={`legend ${kind}`}>
          {kind}
        </span>
      ))}
    </>
  );
}

export function Picture({ vhost, topology, route }: { vhost: string; topology: Topology; route?: TestedRoute }): VNode {
  const graph = graphOf(topology);
  // Counts change each poll, but the boxes move only when the shape does.
  const { width, height, boxes, arrows } = useMemo(() => place(graph), [JSON.stringify(graph)]);
  return (
    <div class="scroller">
      <svg class="topology" width={width} height={height} aria-label={`Topology of ${vhost}`}>
        {arrowKinds.map((kind) => (
          <marker
            key={kind}
            id={kind}
            class={kind}
            viewBox="0 0 7 6"
            markerUnits="userSpaceOnUse"
            markerWidth="9"
            markerHeight="8"
            refX="6"
            refY="3"
            orient="auto"
          >
            <path d="M0,0L7,3L0,6z" />
          </marker>
        ))}
        {arrows.map(({ kind, from, to, keys, label, points, x, y }) => (
          <g
            key={JSON.stringify([kind, from, to])}
            class={`arrow ${kind} ${follows(route, from, to) ? "reached" : ""}`}
          >
            <title>{keys.join("\n")}</title>
            <path d={curve(points)} marker-end={`url(#${kind})`} />
            <text x={x} y={y}>
              {label}
            </text>
          </g>
        ))}
        {boxes.map((box) => (
          <a key={idOf(box)} href={`#${(box.kind === "queue" ? queuePath : exchangePath)({ vhost, name: box.name })}`}>
            <g
              class={`box ${box.kind} ${isOn(route, box) ? "reached" : ""}`}
              transform={`translate(${box.x - boxSize.width / 2},${box.y - boxSize.height / 2})`}
            >
              <title>{box.name}</title>
              <rect {...boxSize} rx={box.kind === "queue" ? 6 : boxSize.height / 2} />
              <text x={boxSize.width / 2} y="20">
                {shorten(exchangeTitle(box.name), longestName)}
              </text>
              <text x={boxSize.width / 2} y="36" class="caption">
                {caption(box, topology)}
              </text>
            </g>
          </a>
        ))}
      </svg>
    </div>
  );
}
