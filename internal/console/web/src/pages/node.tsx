import type { VNode } from "preact";
import { nodePath } from "../api/paths";
import { useResource } from "../api/poll";
import type { Node } from "../api/types";
import { bytes, count, duration } from "../lib/format";
import { HistoryCard, useHistoryURL } from "../parts/history";
import { Card, Loaded, Page } from "../ui/layout";
import { Link } from "../ui/links";
import { Facts } from "../ui/values";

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
                <span class="muted">up {duration(node.uptime)}</span>
                <Link to={nodePath(node.name)}>{node.name}</Link>
              </>
            }
          >
            <Gauges {...node} />
          </Card>
        ))
      }
    </Loaded>
  );
}

export function NodePage({ name }: { name: string }): VNode {
  return (
    <Page title={name} parent={{ title: "Overview", href: "#/" }}>
      <Loaded from={useResource<Node>(useHistoryURL(nodePath(name), "node_stats"))}>
        {(node) => (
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
        )}
      </Loaded>
    </Page>
  );
}
