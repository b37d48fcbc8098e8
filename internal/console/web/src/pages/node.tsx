import type { VNode } from "preact";
import { nodePath } from "../api/paths";
import { useResource } from "../api/poll";
import type { Node } from "../api/types";
import { bytes, count, duration } from "../lib/format";
import { HistoryCard, useHistoryURL } from "../parts/history";
import { Card, Empty, Loaded, Page } from "../ui/layout";
import { Link } from "../ui/links";
import { type Columns, Table } from "../ui/table";
import { Badge, Facts, Flags, State } from "../ui/values";

interface GaugeProps {
  label: string;
  text: string;
  /** How near the limit is, from 0 to 1. */
  share: number;
  alarm?: boolean;
}

function Gauge({ label, text, share, alarm }: GaugeProps): VNode {
  return (
    <label class={`gauge ${alarm ? "bad" : ""}`}>
      <span>{label}</span>
      <span class="muted">{text}</span>
      <progress value={Number.isFinite(share) ? share : 0} />
    </label>
  );
}

function Gauges(node: Node): VNode {
  const { mem_used = 0, mem_limit, disk_free = 0, disk_free_limit, fd_used = 0, fd_total } = node;
  return (
    <div class="padded">
      <Gauge
        label="Memory"
        text={`${bytes(mem_used)} used, alarm at ${bytes(mem_limit)}`}
        share={mem_used / mem_limit}
        alarm={node.mem_alarm}
      />
      <Gauge
        label="Disk"
        text={`${bytes(disk_free)} free, alarm at ${bytes(disk_free_limit)}`}
        share={disk_free_limit / disk_free}
        alarm={node.disk_free_alarm}
      />
      <Gauge label="Open files" text={`${count(fd_used)} of ${count(fd_total)}`} share={fd_used / fd_total} />
    </div>
  );
}

export function NodeCards(): VNode {
  return (
    <Loaded from={useResource<Node[]>("/nodes")}>
      {(nodes) =>
        nodes.map((node) => (
          <Card
            key={node.name}
            title="Node"
            actions={
              <>
                {node.running ? <span class="muted">up {duration(node.uptime)}</span> : <State of="down" />}
                <Link to={nodePath(node.name)}>{node.name}</Link>
              </>
            }
          >
            {node.running && <Gauges {...node} />}
          </Card>
        ))
      }
    </Loaded>
  );
}

const whileRunning = (cell: (node: Node) => string) => (node: Node) => (node.running ? cell(node) : "");

const nodeColumns: Columns<Node> = [
  { title: "Name", cell: (n) => <Link to={nodePath(n.name)}>{n.name}</Link> },
  {
    title: "State",
    cell: (n) => (
      <span class="badges">
        <State of={n.running ? "running" : "down"} />
        {n.mem_alarm && <Badge tone="bad">memory alarm</Badge>}
        {n.disk_free_alarm && <Badge tone="bad">disk alarm</Badge>}
      </span>
    ),
  },
  { title: "Type", minor: true, cell: (n) => <Flags of={{ [n.type]: true, "no queues": n.no_queues }} /> },
  { title: "Connections", numeric: true, cell: whileRunning((n) => count(n.sockets_used)) },
  { title: "Memory", numeric: true, cell: whileRunning((n) => bytes(n.mem_used ?? 0)) },
  { title: "Free disk", numeric: true, minor: true, cell: whileRunning((n) => bytes(n.disk_free ?? 0)) },
  { title: "Uptime", numeric: true, minor: true, cell: whileRunning((n) => duration(n.uptime)) },
];

export function NodesPage(): VNode {
  return (
    <Page title="Nodes">
      <Loaded from={useResource<Node[]>("/nodes")}>
        {(nodes) => (
          <Card>
            <Table columns={nodeColumns} rows={nodes} rowKey={(node) => node.name} />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}

export function NodePage({ name }: { name: string }): VNode {
  return (
    <Page title={name} parent={{ title: "Nodes", href: "#/nodes" }}>
      <Loaded from={useResource<Node>(useHistoryURL(nodePath(name), "node_stats"))}>
        {(node) =>
          !node.running ? (
            <Empty title="This node is not running" />
          ) : (
            <div class="columns">
              <HistoryCard
                title="Memory"
                unit="bytes"
                series={[{ label: "Used", colour: 1, from: node.mem_used_details }]}
              />
              <HistoryCard
                title="Disk"
                unit="bytes"
                series={[{ label: "Free", colour: 2, from: node.disk_free_details }]}
              />
              <Card title="Limits">
                <Gauges {...node} />
              </Card>
              <Card title="Details">
                <Facts
                  of={{
                    Uptime: duration(node.uptime),
                    Processors: node.processors,
                    "Process id": node.os_pid,
                    "Data directory": node.db_dir,
                  }}
                />
              </Card>
            </div>
          )
        }
      </Loaded>
    </Page>
  );
}
