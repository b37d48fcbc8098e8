import type { VNode } from "preact";
import { useResource } from "../api/poll";
import { hasRole } from "../api/session";
import type { Listener, Overview } from "../api/types";
import { count, plural, rate } from "../lib/format";
import { TrafficCharts, useHistoryURL } from "../parts/history";
import { Card, Loaded, Page } from "../ui/layout";
import { type Columns, Table } from "../ui/table";
import { Stat } from "../ui/values";
import { NodeCards } from "./node";

function ListenersCard({ listeners = [] }: Overview): VNode {
  const columns: Columns<Listener> = [
    listeners.some((l) => l.node !== listeners[0]?.node) && { title: "Node", cell: (l) => l.node },
    { title: "Protocol", cell: (l) => l.protocol },
    { title: "Address", cell: (l) => l.ip_address },
    { title: "Port", numeric: true, cell: (l) => l.port },
  ];
  return (
    <Card title="Listeners">
      <Table columns={columns} rows={listeners} rowKey={(listener) => listener} />
    </Card>
  );
}

function Totals({ queue_totals: depths, message_stats: stats, object_totals: objects }: Overview): VNode {
  return (
    <div class="stats">
      <Stat label="Ready" value={count(depths?.messages_ready ?? 0)} note="waiting in queues" />
      <Stat label="Unacknowledged" value={count(depths?.messages_unacknowledged ?? 0)} note="with consumers" />
      <Stat
        label="Published"
        value={rate(stats?.publish_details?.rate)}
        note={`${count(stats?.publish ?? 0)} in all`}
      />
      <Stat
        label="Delivered"
        value={rate(stats?.deliver_get_details?.rate)}
        note={`${count(stats?.deliver_get ?? 0)} in all`}
      />
      <Stat label="Queues" href="#/queues" value={count(objects.queues)} note={plural(objects.consumers, "consumer")} />
      <Stat
        label="Connections"
        href="#/connections"
        value={count(objects.connections)}
        note={plural(objects.channels, "channel")}
      />
    </div>
  );
}

export function OverviewPage(): VNode {
  const polled = useResource<Overview>(useHistoryURL("/overview", "lengths", "msg_rates"));
  const subtitle =
    polled.data && `${polled.data.cluster_name} · Leveret ${polled.data.leveret_version} · all virtual hosts`;
  return (
    <Page title="Overview" subtitle={subtitle}>
      <Loaded from={polled}>
        {(overview) => (
          <>
            <Totals {...overview} />
            <TrafficCharts depths={overview.queue_totals} stats={overview.message_stats} />
            {hasRole("monitoring") && (
              <div class="columns">
                <NodeCards />
                <ListenersCard {...overview} />
              </div>
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
