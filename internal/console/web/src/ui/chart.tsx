import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import { bytes, compact, count, rate } from "../lib/format";
import { useStore } from "../lib/store";
import { theme } from "../lib/theme";

const height = 190;

const decimalSteps = Array.from({ length: 15 }, (_, power) => [1, 2, 5].map((n) => n * 10 ** power)).flat();
const binarySteps = Array.from({ length: 50 }, (_, power) => 2 ** power);

const units = {
  count: { format: count, tick: compact, steps: decimalSteps, axisWidth: 48 },
  rate: { format: rate, tick: compact, steps: decimalSteps, axisWidth: 48 },
  bytes: { format: bytes, tick: bytes, steps: binarySteps, axisWidth: 64 },
};
export type Unit = keyof typeof units;

export interface Line {
  label: string;
  /** The number of a --series colour in the style sheet. */
  colour: 1 | 2 | 3 | 4;
  values: number[];
}

interface Props {
  /** In seconds since 1970. */
  times: number[];
  /** The seconds to show, up to the last time. */
  span: number;
  lines: Line[];
  unit: Unit;
}

function options({ lines, unit }: Props, width: number): uPlot.Options {
  const { format, tick, steps, axisWidth } = units[unit];
  const style = getComputedStyle(document.documentElement);
  const colour = (name: string): string => style.getPropertyValue(name);
  const axis = { stroke: colour("--muted"), font: `11px ${style.fontFamily}`, ticks: { show: false } };
  const clock = (seconds: number, withSeconds: boolean): string =>
    new Date(seconds * 1000).toTimeString().slice(0, withSeconds ? 8 : 5);
  return {
    width,
    height,
    padding: [10, 24, 0, 0],
    cursor: { y: false, drag: { x: false, y: false } },
    scales: { y: { range: (_plot, _least, most) => [0, Math.max(most * 1.1, 4)] } },
    axes: [
      {
        ...axis,
        size: 28,
        space: 80,
        grid: { show: false },
        values: (_plot, ticks, _axis, _space, step) => ticks.map((time) => clock(time, step < 60)),
      },
      {
        ...axis,
        size: axisWidth,
        incrs: steps,
        grid: { stroke: colour("--line"), width: 1 },
        values: (_plot, ticks) => ticks.map(tick),
      },
    ],
    series: [
      {},
      ...lines.map(
        (line, i): uPlot.Series => ({
          label: line.label,
          stroke: colour(`--series-${line.colour}`),
          fill: i === 0 ? `${colour(`--series-${line.colour}`)}1c` : undefined,
          width: 1.5,
          points: { show: false },
          // Away from the pointer, the legend gives the latest value.
          value: (plot, value, series, index) => format((index === null ? plot.data[series]?.at(-1) : value) ?? 0),
        }),
      ),
    ],
  };
}

export function Chart(props: Props): VNode {
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(undefined);
  const currentTheme = useStore(theme);

  useLayoutEffect(() => {
    const element = holder.current as HTMLDivElement;
    const created = new uPlot(options(props, element.clientWidth), undefined, element);
    const observer = new ResizeObserver(() => created.setSize({ width: element.clientWidth, height }));
    observer.observe(element);
    plot.current = created;
    return () => {
      observer.disconnect();
      created.destroy();
    };
  }, [currentTheme]);

  useLayoutEffect(() => {
    const { times, span, lines } = props;
    const end = times.at(-1) ?? Date.now() / 1000;
    plot.current?.batch((self: uPlot) => {
      self.setData([times, ...lines.map((line) => line.values)]);
      self.setScale("x", { min: end - span, max: end });
    });
  });

  return <div class="chart" ref={holder} />;
}
