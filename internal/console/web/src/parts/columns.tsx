// Columns that several lists share.
import type { Depths, MessageStats } from "../api/types";
import type { Column } from "../ui/table";
import { Count, PerSecond } from "../ui/values";

export const vhostColumn: Column<{ vhost: string }> = {
  title: "Virtual host",
  sort: "vhost",
  cell: (row) => row.vhost,
};

export function countColumn<Key extends string>(
  title: string,
  key: Key,
  minor = false,
): Column<{ [K in Key]?: number }> {
  return { title, sort: key, numeric: true, minor, cell: (row) => <Count of={row[key]} /> };
}

export function rateColumn(
  title: string,
  key: keyof MessageStats & `${string}_details`,
): Column<{ message_stats?: MessageStats }> {
  const sort = `message_stats.${key}.rate`;
  return { title, sort, numeric: true, minor: true, cell: (row) => <PerSecond of={row.message_stats?.[key]} /> };
}

export const depthColumns: Column<Depths>[] = [
  countColumn("Ready", "messages_ready"),
  countColumn("Unacked", "messages_unacknowledged"),
];
