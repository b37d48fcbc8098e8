import type { VNode } from "preact";
import { connectionPath, queuePath } from "../../api/paths";
import { useResource } from "../../api/poll";
import type { Named, Queue } from "../../api/types";
import { bytes, count, rate } from "../../lib/format";
import { BindingsTo } from "../../parts/bindings";
import { ConsumersCard } from "../../parts/consumers";
import { TrafficCharts, useHistoryURL } from "../../parts/history";
import { askToPublish } from "../../parts/publish";
import { Button } from "../../ui/controls";
import { Card, Loaded, Page, Tabs } from "../../ui/layout";
import { Link } from "../../ui/links";
import { Facts, Flags, Pairs, Stat, State } from "../../ui/values";
import { MessageBrowser } from "../messages/browser";
import { askToDeleteQueue, askToPurge, togglePause } from "./actions";
import { ReplicasCard } from "./replicas";

function Actions({ queue }: { queue: Queue }): VNode {
  return (
    <>
      <Button onClick={() => askToPublish({ vhost: queue.vhost, name: "" }, queue.name)}>Publish</Button>
      <Button onClick={() => togglePause(queue)}>{queue.paused ? "Resume" : "Pause"}</Button>
      <Button kind="danger" onClick={() => askToPurge(queue)}>
        Purge
      </Button>
      <Button kind="danger" onClick={() => askToDeleteQueue(queue)}>
        Delete queue
      </Button>
    </>
  );
}

function Subtitle({ queue }: { queue: Queue }): VNode {
  const { type, durable, exclusive, auto_delete } = queue;
  return (
    <>
      <span>in {queue.vhost}</span>
      <State of={queue.state} />
      <Flags of={{ [type]: true, durable, transient: !durable, exclusive, "auto-delete": auto_delete }} />
    </>
  );
}

function Figures({ queue }: { queue: Queue }): VNode {
  const stats = queue.message_stats;
  return (
    <div class="stats">
      <Stat label="Ready" value={count(queue.messages_ready)} />
      <Stat label="Unacknowledged" value={count(queue.messages_unacknowledged)} />
      <Stat label="Consumers" value={count(queue.consumers)} />
      <Stat
        label="Enqueued"
        value={count(queue.messages_enqueued)}
        note={`${rate(stats?.publish_details?.rate)} published`}
      />
      <Stat
        label="Dequeued"
        value={count(queue.messages_dequeued)}
        note={`${rate(stats?.deliver_get_details?.rate)} delivered`}
      />
      <Stat label="Size" value={bytes(queue.message_bytes)} note="of message bodies" />
    </div>
  );
}

function Summary({ queue }: { queue: Queue }): VNode {
  const owner = queue.owner_pid_details?.name;
  return (
    <>
      <TrafficCharts depths={queue} stats={queue.message_stats} />
      <ConsumersCard of="queue" rows={queue.consumer_details} />
      <ReplicasCard queue={queue} />
      <BindingsTo kind="queue" vhost={queue.vhost} name={queue.name} />
      <Card title="Settings">
        <Facts
          of={{
            Node: queue.node,
            Arguments: <Pairs of={queue.arguments} />,
            Policy: queue.policy,
            "Operator policy": queue.operator_policy,
            "From policies": <Pairs of={queue.effective_policy_definition} />,
            Owner: owner && <Link to={connectionPath(owner)}>{owner}</Link>,
            Memory: bytes(queue.memory),
          }}
        />
      </Card>
    </>
  );
}

export function QueuePage({ browsing, ...named }: Named & { browsing?: boolean }): VNode {
  const url = queuePath(named);
  const polled = useResource<Queue>(useHistoryURL(url, "lengths", "msg_rates"));
  const shown = polled.error ? undefined : polled.data;
  const tabs = [
    { title: "Summary", href: `#${url}` },
    { title: "Messages", href: `#${url}/messages` },
  ];
  return (
    <Page
      title={named.name}
      parent={{ title: "Queues", href: "#/queues" }}
      subtitle={shown && <Subtitle queue={shown} />}
      actions={shown && <Actions queue={shown} />}
    >
      <Loaded from={polled}>
        {(queue) => (
          <>
            <Figures queue={queue} />
            <Tabs tabs={tabs} current={browsing ? "Messages" : "Summary"} />
            {browsing ? <MessageBrowser queue={queue} /> : <Summary queue={queue} />}
          </>
        )}
      </Loaded>
    </Page>
  );
}
