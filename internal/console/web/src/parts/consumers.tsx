import type { VNode } from "preact";
import { channelPath } from "../api/paths";
import type { Consumer } from "../api/types";
import { count } from "../lib/format";
import { Card } from "../ui/layout";
import { Link, QueueLink } from "../ui/links";
import { LocalList } from "../ui/list";
import type { Columns } from "../ui/table";
import { Flags, Pairs } from "../ui/values";

export function ConsumersCard({ rows = [], of }: { rows: Consumer[] | undefined; of: "queue" | "channel" }): VNode {
  const columns: Columns<Consumer> = [
    { title: "Tag", sort: "consumer_tag", cell: (c) => c.consumer_tag },
    of === "channel" && { title: "Queue", sort: "queue.name", cell: (c) => <QueueLink {...c.queue} /> },
    of === "queue" && {
      title: "Channel",
      cell: ({ channel_details: channel }) =>
        channel?.name && <Link to={channelPath(channel.name)}>{channel.name}</Link>,
    },
    {
      title: "Mode",
      cell: (c) => (
        <Flags
          of={{ "manual ack": c.ack_required, "auto ack": !c.ack_required, exclusive: c.exclusive, waiting: !c.active }}
        />
      ),
    },
    { title: "Arguments", minor: true, cell: (c) => <Pairs of={c.arguments} /> },
    { title: "Prefetch", numeric: true, cell: (c) => (c.prefetch_count ? count(c.prefetch_count) : "unlimited") },
  ];
  return (
    <Card title="Consumers">
      <LocalList
        noun="consumers"
        rows={rows}
        columns={columns}
        rowKey={(c) => [c.consumer_tag, c.channel_details?.name]}
        hint={of === "queue" && "Messages wait here until a client consumes them."}
      />
    </Card>
  );
}
