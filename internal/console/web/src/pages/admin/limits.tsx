import type { VNode } from "preact";
import { change } from "../../api/client";
import { rarely, useResource } from "../../api/poll";
import { count } from "../../lib/format";
import { path } from "../../lib/url";
import { VhostField } from "../../parts/vhost-field";
import { Button } from "../../ui/controls";
import { ask } from "../../ui/dialog";
import { Input, Select } from "../../ui/form";
import { Card, Loaded, Page } from "../../ui/layout";
import { LocalList } from "../../ui/list";
import type { Columns } from "../../ui/table";
import { UserField } from "./permissions";

const kinds = {
  vhost: { title: "Virtual host", names: ["max-connections", "max-queues"], OwnerField: VhostField },
  user: { title: "User", names: ["max-connections", "max-channels"], OwnerField: UserField },
};
type Kind = keyof typeof kinds;

type Limits = Record<Kind, string> & { value: Record<string, number> };

interface Limit {
  owner: string;
  name: string;
  value: number;
}

function askToSetLimit(kind: Kind): void {
  const { title, names, OwnerField } = kinds[kind];
  ask({
    title: `Limit a ${title.toLowerCase()}`,
    submit: "Set limit",
    body: (
      <>
        <OwnerField />
        <Select label="Limit" name="limit" options={names} />
        <Input label="Value" name="value" type="number" required help="0 allows none. What is already open stays." />
      </>
    ),
    run: async (values) => {
      const url = path`/${kind}-limits/${values.text(kind)}/${values.text("limit")}`;
      await change("PUT", url, { value: Number(values.text("value")) });
      return "Limit set.";
    },
  });
}

function askToClearLimit(kind: Kind, { owner, name }: Limit): void {
  ask({
    title: `Clear ${name} of ${owner}?`,
    submit: "Clear",
    danger: true,
    body: <p>It will be unlimited.</p>,
    run: async () => {
      await change("DELETE", path`/${kind}-limits/${owner}/${name}`);
      return "Limit cleared.";
    },
  });
}

function LimitsCard({ kind }: { kind: Kind }): VNode {
  const { title, names } = kinds[kind];
  const columns: Columns<Limit> = [
    { title, sort: "owner", cell: (limit) => limit.owner },
    { title: "Limit", sort: "name", cell: (limit) => limit.name },
    { title: "Value", sort: "value", numeric: true, cell: ({ value }) => (value < 0 ? "unlimited" : count(value)) },
    {
      title: "",
      cell: (limit) => (
        <Button kind="quiet" onClick={() => askToClearLimit(kind, limit)}>
          Clear
        </Button>
      ),
    },
  ];
  return (
    <Card title={`${title} limits`} actions={<Button onClick={() => askToSetLimit(kind)}>Set limit</Button>}>
      <Loaded from={useResource<Limits[]>(`/${kind}-limits`, rarely)}>
        {(all) => (
          <LocalList
            noun="limits"
            rows={all.flatMap((of) =>
              Object.entries(of.value).map(([name, value]) => ({ owner: of[kind], name, value })),
            )}
            columns={columns}
            rowKey={({ owner, name }) => [owner, name]}
            hint={`Set ${names.join(" or ")} to keep one application from crowding out the rest.`}
          />
        )}
      </Loaded>
    </Card>
  );
}

export function LimitsPage(): VNode {
  return (
    <Page title="Limits">
      <LimitsCard kind="vhost" />
      <LimitsCard kind="user" />
    </Page>
  );
}
