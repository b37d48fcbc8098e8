import type { VNode } from "preact";
import { change, create, identity, update } from "../../api/client";
import { userPath } from "../../api/paths";
import { rarely, useResource } from "../../api/poll";
import type { Grant, User } from "../../api/types";
import { navigate } from "../../lib/route";
import { Button } from "../../ui/controls";
import { ask } from "../../ui/dialog";
import { Checkbox, Input, type Values } from "../../ui/form";
import { Card, Loaded, Page } from "../../ui/layout";
import { Link } from "../../ui/links";
import { PagedList } from "../../ui/list";
import type { Columns } from "../../ui/table";
import { Badge, Flags } from "../../ui/values";
import { PermissionCards } from "./permissions";

const tagMeanings = new Map([
  ["management", "Uses this console within their virtual hosts."],
  ["policymaker", "Also sets policies there."],
  ["monitoring", "Also sees every connection, and the node."],
  ["administrator", "Does everything."],
  ["impersonator", "Publishes with any user id."],
]);

function UserFields({ user }: { user?: User }): VNode {
  const tags = new Set([...tagMeanings.keys(), ...(user?.tags ?? [])]);
  const help = user ? "Leave it empty to keep the present one." : "Without one, the user needs a client certificate.";
  return (
    <>
      <Input label="Password" name="password" type="password" autocomplete="new-password" help={help} />
      <Input label="Password again" name="again" type="password" autocomplete="new-password" />
      <fieldset class="field">
        <legend>Tags</legend>
        {[...tags].map((tag) => (
          <Checkbox
            key={tag}
            label={tag}
            name="tags"
            value={tag}
            help={tagMeanings.get(tag)}
            initial={user?.tags.includes(tag)}
          />
        ))}
      </fieldset>
    </>
  );
}

function readUser(values: Values): { password?: string; tags: string[] } {
  if (values.text("password") !== values.text("again")) throw new Error("The two passwords differ.");
  return { password: values.text("password") || undefined, tags: values.all("tags") };
}

function askToAddUser(): void {
  ask({
    title: "Add a user",
    submit: "Add user",
    body: (
      <>
        <Input label="Name" name="name" required />
        <UserFields />
      </>
    ),
    run: async (values) => {
      const url = userPath(values.text("name"));
      await create(url, readUser(values));
      navigate(url);
      return "User added. Set a permission to let them connect.";
    },
  });
}

function askToEditUser(user: User): void {
  ask({
    title: `Edit ${user.name}`,
    submit: "Save",
    body: <UserFields user={user} />,
    run: async (values) => {
      await update(userPath(user.name), readUser(values));
      return "User saved.";
    },
  });
}

function askToDeleteUser({ name }: User): void {
  ask({
    title: `Delete ${name}?`,
    submit: "Delete user",
    danger: true,
    body: (
      <p>
        The user and their permissions will be lost, and their connections closed.{" "}
        {name === identity.value?.name && <b>You are logged in as this user.</b>}
      </p>
    ),
    run: async () => {
      await change("DELETE", userPath(name));
      navigate("/users");
      return "User deleted.";
    },
  });
}

function Tags({ tags, password_hash }: User): VNode {
  return <Flags of={{ ...Object.fromEntries(tags.map((tag) => [tag, true])), "no password": !password_hash }} />;
}

export function UsersPage(): VNode {
  const grants = useResource<Grant[]>("/permissions", rarely).data;
  const access = ({ name }: User): VNode | string | undefined => {
    const reached = grants?.filter(({ user }) => user === name).map(({ vhost }) => vhost);
    return reached?.length === 0 ? <Badge tone="warn">no access</Badge> : reached?.join(", ");
  };
  const columns: Columns<User> = [
    { title: "Name", sort: "name", cell: ({ name }) => <Link to={userPath(name)}>{name}</Link> },
    { title: "Tags", cell: (user) => <Tags {...user} /> },
    { title: "Virtual hosts", cell: access },
  ];
  const add = (
    <Button kind="primary" onClick={askToAddUser}>
      Add user
    </Button>
  );
  return (
    <Page title="Users" actions={add}>
      <Card>
        <PagedList noun="users" url="/users" columns={columns} rowKey={({ name }) => name} />
      </Card>
    </Page>
  );
}

export function UserPage({ name }: { name: string }): VNode {
  const polled = useResource<User>(userPath(name), rarely);
  const user = polled.error ? undefined : polled.data;
  const actions = user && (
    <>
      <Button onClick={() => askToEditUser(user)}>Edit user</Button>
      <Button kind="danger" onClick={() => askToDeleteUser(user)}>
        Delete user
      </Button>
    </>
  );
  return (
    <Page
      title={name}
      parent={{ title: "Users", href: "#/users" }}
      subtitle={user && <Tags {...user} />}
      actions={actions}
    >
      <Loaded from={polled}>{() => <PermissionCards owner={{ user: name }} />}</Loaded>
    </Page>
  );
}
