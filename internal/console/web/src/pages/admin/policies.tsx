import type { VNode } from "preact";
import { change } from "../../api/client";
import { rarely, useResource } from "../../api/poll";
import { hasRole, useScope } from "../../api/session";
import type { Named, Policy } from "../../api/types";
import { navigate } from "../../lib/route";
import { path } from "../../lib/url";
import { vhostColumn } from "../../parts/columns";
import { operatorPolicyKeys, policyKeys } from "../../parts/known-keys";
import { VhostField } from "../../parts/vhost-field";
import { Button } from "../../ui/controls";
import { ask } from "../../ui/dialog";
import { FieldsEditor } from "../../ui/fields-editor";
import { Input, Select } from "../../ui/form";
import { Card, Loaded, Page } from "../../ui/layout";
import { Link } from "../../ui/links";
import { LocalList } from "../../ui/list";
import type { Columns } from "../../ui/table";
import { Code, Facts, Pairs } from "../../ui/values";

const queueTargets = ["queues", "classic_queues", "quorum_queues"];

const kinds = {
  policies: {
    title: "Policies",
    noun: "policy",
    role: "policymaker",
    keys: policyKeys,
    targets: ["all", "exchanges", ...queueTargets],
    hint: "A policy sets TTLs, limits or dead-lettering on every queue whose name matches, with no change to clients.",
  },
  "operator-policies": {
    title: "Operator policies",
    noun: "operator policy",
    role: "administrator",
    keys: operatorPolicyKeys,
    targets: queueTargets,
    hint: "An operator policy caps what policies and queue arguments may ask for.",
  },
} as const;
type Kind = keyof typeof kinds;

function policyPath(kind: Kind, { vhost, name }: Named): string {
  return path`/${kind}/${vhost}/${name}`;
}

function askToSetPolicy(kind: Kind, policy?: Policy): void {
  const { noun, keys, targets } = kinds[kind];
  ask({
    title: policy ? `Edit ${policy.name}` : `New ${noun}`,
    submit: "Save",
    body: (
      <>
        {!policy && <Input label="Name" name="name" required help="Replaces any of the same name." />}
        {!policy && <VhostField />}
        <Input
          label="Pattern"
          name="pattern"
          initial={policy?.pattern}
          help="A regular expression for names: ^orders\."
        />
        <Select
          label="Applies to"
          name="target"
          options={[...new Set([policy?.["apply-to"] ?? "queues", ...targets])]}
        />
        <Input
          label="Priority"
          name="priority"
          type="number"
          initial={String(policy?.priority ?? 0)}
          help="Of those that match, only the highest applies."
        />
        <FieldsEditor label="Definition" name="definition" known={keys} initial={policy?.definition} />
      </>
    ),
    run: async (values) => {
      await change("PUT", policyPath(kind, policy ?? { vhost: values.text("vhost"), name: values.text("name") }), {
        pattern: values.text("pattern"),
        "apply-to": values.text("target"),
        priority: Number(values.text("priority")),
        definition: values.fields("definition"),
      });
      return "Policy saved.";
    },
  });
}

function askToDeletePolicy(kind: Kind, policy: Policy): void {
  ask({
    title: `Delete ${policy.name}?`,
    submit: "Delete policy",
    danger: true,
    body: <p>The queues and exchanges that it matches will lose its settings at once.</p>,
    run: async () => {
      await change("DELETE", policyPath(kind, policy));
      navigate("/policies");
      return "Policy deleted.";
    },
  });
}

function PoliciesCard({ kind }: { kind: Kind }): VNode {
  const { title, noun, role, hint } = kinds[kind];
  const { suffix, showVhost } = useScope();
  const columns: Columns<Policy> = [
    { title: "Name", sort: "name", cell: (p) => <Link to={policyPath(kind, p)}>{p.name}</Link> },
    showVhost && vhostColumn,
    { title: "Pattern", sort: "pattern", cell: (p) => <Code of={p.pattern} /> },
    { title: "Applies to", sort: "apply-to", minor: true, cell: (p) => p["apply-to"] },
    { title: "Definition", minor: true, cell: (p) => <Pairs of={p.definition} /> },
    { title: "Priority", sort: "priority", numeric: true, cell: (p) => p.priority },
  ];
  return (
    <Card title={title} actions={hasRole(role) && <Button onClick={() => askToSetPolicy(kind)}>Add {noun}</Button>}>
      <Loaded from={useResource<Policy[]>(`/${kind}${suffix}`, rarely)}>
        {(rows) => (
          <LocalList
            noun={title.toLowerCase()}
            rows={rows}
            columns={columns}
            rowKey={(p) => [p.vhost, p.name]}
            hint={hint}
          />
        )}
      </Loaded>
    </Card>
  );
}

export function PoliciesPage(): VNode {
  return (
    <Page title="Policies">
      <PoliciesCard kind="policies" />
      <PoliciesCard kind="operator-policies" />
    </Page>
  );
}

export function PolicyPage({ kind, ...named }: Named & { kind: Kind }): VNode {
  const polled = useResource<Policy>(policyPath(kind, named), rarely);
  const shown = polled.error ? undefined : polled.data;
  const actions = shown && hasRole(kinds[kind].role) && (
    <>
      <Button onClick={() => askToSetPolicy(kind, shown)}>Edit policy</Button>
      <Button kind="danger" onClick={() => askToDeletePolicy(kind, shown)}>
        Delete policy
      </Button>
    </>
  );
  const subtitle = `${kinds[kind].noun} in ${named.vhost}`;
  return (
    <Page title={named.name} parent={{ title: "Policies", href: "#/policies" }} subtitle={subtitle} actions={actions}>
      <Loaded from={polled}>
        {(policy) => (
          <Card title="Details">
            <Facts
              of={{
                Pattern: <Code of={policy.pattern} />,
                "Applies to": policy["apply-to"],
                Priority: policy.priority,
                Definition: <Pairs of={policy.definition} />,
              }}
            />
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
