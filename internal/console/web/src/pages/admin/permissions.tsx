import type { VNode } from "preact";
import { change } from "../../api/client";
import { userPath, vhostPath } from "../../api/paths";
import { onlyAfterChanges, rarely, useResource } from "../../api/poll";
import type { Grant, User } from "../../api/types";
import { path } from "../../lib/url";
import { VhostField } from "../../parts/vhost-field";
import { Button } from "../../ui/controls";
import { ask } from "../../ui/dialog";
import { Input, Select } from "../../ui/form";
import { Card, Loaded } from "../../ui/layout";
import { Link } from "../../ui/links";
import { LocalList } from "../../ui/list";
import type { Column, Columns } from "../../ui/table";
import { Code } from "../../ui/values";

const kinds = {
  permissions: {
    title: "Permissions",
    noun: "permission",
    rights: ["configure", "write", "read"],
    meaning: "Each is a regular expression for the names of queues and exchanges. .* allows all; empty allows none.",
    hint: "A user needs a permission to connect to a virtual host.",
    loss: "The user will lose all access to the virtual host.",
  },
  "topic-permissions": {
    title: "Topic permissions",
    noun: "topic permission",
    rights: ["write", "read"],
    meaning: "Each is a regular expression for the routing keys that the user may publish with, or bind with.",
    hint: "Without one, a user may use any routing key on a topic exchange.",
    loss: "The user will be able to use any routing key on this exchange.",
  },
} as const;
type Kind = keyof typeof kinds;

const rightTitles = { configure: "Configure", write: "Write", read: "Read" };

/** The user or the virtual host whose page this is. */
type Owner = { user: string } | { vhost: string };

export function UserField(): VNode {
  const users = useResource<User[]>("/users", onlyAfterChanges).data ?? [];
  return <Select label="User" name="user" options={users.map(({ name }) => name)} />;
}

function askToGrant(kind: Kind, given: Partial<Grant>): void {
  const { noun, rights, meaning } = kinds[kind];
  ask({
    title: `Set a ${noun}`,
    submit: `Set ${noun}`,
    body: (
      <>
        {given.vhost === undefined && <VhostField />}
        {given.user === undefined && <UserField />}
        {kind === "topic-permissions" && given.exchange === undefined && (
          <Input label="Exchange" name="exchange" initial="amq.topic" required />
        )}
        <p class="muted">{meaning}</p>
        {rights.map((right) => (
          <Input key={right} label={rightTitles[right]} name={right} initial={given[right] ?? ".*"} />
        ))}
      </>
    ),
    run: async (values) => {
      const { vhost = values.text("vhost"), user = values.text("user"), exchange = values.text("exchange") } = given;
      const patterns = Object.fromEntries(rights.map((right) => [right, values.text(right)]));
      await change(
        "PUT",
        path`/${kind}/${vhost}/${user}`,
        kind === "permissions" ? patterns : { ...patterns, exchange },
      );
      return "Permission set.";
    },
  });
}

function askToRevoke(kind: Kind, { vhost, user, exchange }: Grant): void {
  ask({
    title: `Clear the ${kinds[kind].noun} of ${user} in ${vhost}?`,
    submit: "Clear",
    danger: true,
    body: <p>{kinds[kind].loss}</p>,
    run: async () => {
      await change("DELETE", path`/${kind}/${vhost}/${user}` + (exchange === undefined ? "" : path`/${exchange}`));
      return "Permission cleared.";
    },
  });
}

function GrantsCard({ kind, owner }: { kind: Kind; owner: Owner }): VNode {
  const { title, noun, rights, hint } = kinds[kind];
  const url = `${"user" in owner ? userPath(owner.user) : vhostPath(owner.vhost)}/${kind}`;
  const columns: Columns<Grant> = [
    "user" in owner
      ? { title: "Virtual host", sort: "vhost", cell: (g) => <Link to={vhostPath(g.vhost)}>{g.vhost}</Link> }
      : { title: "User", sort: "user", cell: (g) => <Link to={userPath(g.user)}>{g.user}</Link> },
    kind === "topic-permissions" && { title: "Exchange", sort: "exchange", cell: (g) => g.exchange },
    ...rights.map((right): Column<Grant> => ({ title: rightTitles[right], cell: (g) => <Code of={g[right] ?? ""} /> })),
    {
      title: "",
      cell: (grant) => (
        <>
          <Button kind="quiet" onClick={() => askToGrant(kind, grant)}>
            Edit
          </Button>
          <Button kind="quiet" onClick={() => askToRevoke(kind, grant)}>
            Clear
          </Button>
        </>
      ),
    },
  ];
  return (
    <Card title={title} actions={<Button onClick={() => askToGrant(kind, owner)}>Set {noun}</Button>}>
      <Loaded from={useResource<Grant[]>(url, rarely)}>
        {(rows) => (
          <LocalList
            noun={`${noun}s`}
            rows={rows}
            columns={columns}
            rowKey={(g) => [g.user, g.vhost, g.exchange]}
            hint={hint}
          />
        )}
      </Loaded>
    </Card>
  );
}

export function PermissionCards({ owner }: { owner: Owner }): VNode {
  return (
    <>
      <GrantsCard kind="permissions" owner={owner} />
      <GrantsCard kind="topic-permissions" owner={owner} />
    </>
  );
}
