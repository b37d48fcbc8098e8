// Charts of the samples that the API adds to its figures when asked.
import type { VNode } from "preact";
import type { Depths, MessageStats, Rate } from "../api/types";
import { Store, useStore } from "../lib/store";
import { withQuery } from "../lib/url";
import { Chart, type Line, type Unit } from "../ui/chart";
import { Segmented } from "../ui/controls";
import { Card } from "../ui/layout";

/** In seconds. The broker keeps each second for five minutes, and every tenth for an hour. */
const ranges = {
  "1 min": { age: 60, step: 1 },
  "5 min": { age: 300, step: 1 },
  "1 hour": { age: 3600, step: 10 },
};
type Range = keyof typeof ranges;

const range = new Store<Range>("1 min");

export function useHistoryURL(url: string, ...kinds: ("lengths" | "msg_rates" | "node_stats")[]): string {
  const { age, step } = ranges[useStore(range)];
  const query = kinds.flatMap((kind) => [
    [`${kind}_age`, age],
    [`${kind}_incr`, step],
  ]);
  return withQuery(url, Object.fromEntries(query));
}

interface Series extends Omit<Line, "values"> {
  from: Rate | undefined;
}

interface Props {
  title: string;
  series: Series[];
  /** For a rate, the samples are running totals, and the chart shows how fast they grow. */
  unit: Unit;
}

function valuesAt(times: number[], from: Rate | undefined, perSecond: boolean): number[] {
  const samples = from?.samples ?? [];
  const byTime = new Map<number, number>();
  samples.forEach(({ sample, timestamp }, i) => {
    const older = samples[i + 1];
    const growth = older ? (Math.max(0, sample - older.sample) * 1000) / (timestamp - older.timestamp) : 0;
    byTime.set(timestamp / 1000, perSecond ? growth : sample);
  });
  return times.map((time) => byTime.get(time) ?? 0);
}

export function HistoryCard({ title, series, unit }: Props): VNode {
  const perSecond = unit === "rate";
  const chosen = useStore(range);
  const stamps = new Set(series.flatMap(({ from }) => from?.samples?.map(({ timestamp }) => timestamp / 1000) ?? []));
  // The oldest total has nothing before it to give a rate.
  const times = [...stamps].sort((a, b) => a - b).slice(perSecond ? 1 : 0);
  const lines = series.map(({ from, ...line }) => ({ ...line, values: valuesAt(times, from, perSecond) }));
  const options = Object.keys(ranges) as Range[];
  return (
    <Card
      title={title}
      actions={<Segmented label="Range" options={options} value={chosen} onChange={(to) => range.set(to)} />}
    >
      <Chart times={times} span={ranges[chosen].age} lines={lines} unit={unit} />
    </Card>
  );
}

export function TrafficCharts({
  depths,
  stats,
}: {
  depths: Depths | undefined;
  stats: MessageStats | undefined;
}): VNode {
  return (
    <div class="columns">
      <HistoryCard
        title="Queued messages"
        unit="count"
        series={[
          { label: "Ready", colour: 1, from: depths?.messages_ready_details },
          { label: "Unacknowledged", colour: 3, from: depths?.messages_unacknowledged_details },
        ]}
      />
      <HistoryCard
        title="Message rates"
        unit="rate"
        series={[
          { label: "Published", colour: 1, from: stats?.publish_details },
          { label: "Delivered", colour: 2, from: stats?.deliver_get_details },
          { label: "Acked", colour: 3, from: stats?.ack_details },
          { label: "Redelivered", colour: 4, from: stats?.redeliver_details },
        ]}
      />
    </div>
  );
}
