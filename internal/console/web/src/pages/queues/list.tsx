import type { VNode } from "preact";
import { useScope } from "../../api/session";
import { setting } from "../../api/setting";
import type { Queue } from "../../api/types";
import { countColumn, depthColumns, rateColumn, vhostColumn } from "../../parts/columns";
import { Button } from "../../ui/controls";
import { Card, Page } from "../../ui/layout";
import { QueueLink } from "../../ui/links";
import { PagedList } from "../../ui/list";
import type { Columns } from "../../ui/table";
import { Flags, State } from "../../ui/values";
import { askToDeclareQueue } from "./actions";

/** Only what sets a queue apart from the usual durable, classic one. */
function features(queue: Queue): Record<string, boolean> {
  const has = (key: string): boolean => setting(queue, key) !== undefined;
  return {
    [queue.type]: queue.type !== "classic",
    transient: !queue.durable,
    exclusive: queue.exclusive,
    "auto-delete": queue.auto_delete,
    TTL: has("message-ttl"),
    limit: has("max-length") || has("max-length-bytes"),
    DLX: has("dead-letter-exchange"),
    priority: has("max-priority"),
    policy: Boolean(queue.policy),
  };
}

export function QueuesPage(): VNode {
  const { suffix, showVhost } = useScope();
  const columns: Columns<Queue> = [
    {
      title: "Name",
      sort: "name",
      cell: (q) => (
        <>
          <QueueLink {...q} /> {(q.paused || q.state === "down") && <State of={q.state} />}
        </>
      ),
    },
    showVhost && vhostColumn,
    { title: "Features", minor: true, cell: (q) => <Flags of={features(q)} /> },
    ...depthColumns,
    countColumn("Consumers", "consumers", true),
    countColumn("Enqueued", "messages_enqueued", true),
    countColumn("Dequeued", "messages_dequeued", true),
    rateColumn("In", "publish_details"),
    rateColumn("Out", "deliver_get_details"),
  ];
  const add = (
    <Button kind="primary" onClick={askToDeclareQueue}>
      Add queue
    </Button>
  );
  return (
    <Page title="Queues" actions={add}>
      <Card>
        <PagedList
          noun="queues"
          url={`/queues${suffix}`}
          columns={columns}
          rowKey={(q) => [q.vhost, q.name]}
          hint="Clients usually declare their own queues. You can also add one here."
        />
      </Card>
    </Page>
  );
}
