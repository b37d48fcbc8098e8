import type { VNode } from "preact";
import { change } from "../../api/client";
import { useResource } from "../../api/poll";
import { hasRole } from "../../api/session";
import type { Node, Queue, Replica } from "../../api/types";
import { path } from "../../lib/url";
import { Button } from "../../ui/controls";
import { ask } from "../../ui/dialog";
import { Select } from "../../ui/form";
import { Card } from "../../ui/layout";
import { type Columns, Table } from "../../ui/table";
import { Count, State } from "../../ui/values";

const replicasPath = ({ vhost, name }: Queue): string => path`/queues/quorum/${vhost}/${name}/replicas`;

function AddButton({ queue }: { queue: Queue }): VNode | null {
  const nodes = useResource<Node[]>("/nodes?columns=name,no_queues").data ?? [];
  const free = nodes.filter((n) => !n.no_queues && !queue.replicas?.some((r) => r.node === n.name)).map((n) => n.name);
  const askToAdd = (): void =>
    ask({
      title: "Add a replica",
      submit: "Add replica",
      body: <Select label="Node" name="node" options={free} />,
      run: async (values) => {
        await change("POST", `${replicasPath(queue)}/add`, { node: values.text("node") });
        return "Replica added.";
      },
    });
  return free.length > 0 ? <Button onClick={askToAdd}>Add replica</Button> : null;
}

function askToRemove(queue: Queue, node: string): void {
  ask({
    title: "Remove this replica?",
    submit: "Remove replica",
    danger: true,
    body: <p>The copy on {node} is deleted. The messages stay on the other replicas.</p>,
    run: async () => {
      await change("DELETE", `${replicasPath(queue)}/delete`, { node });
      return "Replica removed.";
    },
  });
}

export function ReplicasCard({ queue }: { queue: Queue }): VNode | null {
  if (!queue.replicas) return null;
  const mayChange = hasRole("administrator");
  const mayRemove = mayChange && queue.replicas.length > 1;
  const columns: Columns<Replica> = [
    { title: "Node", cell: (r) => r.node },
    { title: "State", cell: (r) => <State of={r.state} /> },
    { title: "Entries behind", numeric: true, cell: (r) => <Count of={r.lag} /> },
    mayRemove && {
      title: "",
      cell: (r) => (
        <Button kind="quiet" onClick={() => askToRemove(queue, r.node)}>
          Remove
        </Button>
      ),
    },
  ];
  return (
    <Card title="Replicas" actions={mayChange && <AddButton queue={queue} />}>
      <Table columns={columns} rows={queue.replicas} rowKey={(r) => r.node} />
    </Card>
  );
}
