import type { VNode } from "preact";
import { change, identity } from "../../api/client";
import { connectionPath } from "../../api/paths";
import { useResource } from "../../api/poll";
import { hasRole, useScope } from "../../api/session";
import type { Connection } from "../../api/types";
import { bytes, count, dateTime, duration, text } from "../../lib/format";
import { navigate } from "../../lib/route";
import { countColumn, vhostColumn } from "../../parts/columns";
import { Button } from "../../ui/controls";
import { ask } from "../../ui/dialog";
import { Card, Loaded, Page } from "../../ui/layout";
import { Link } from "../../ui/links";
import { PagedList } from "../../ui/list";
import type { Column, Columns } from "../../ui/table";
import { Facts, Flags, Pairs, PerSecond, Stat, State } from "../../ui/values";
import { ChannelList } from "./channels";

function clientName({ client_properties: properties }: Connection): string {
  return text(properties?.connection_name ?? properties?.product ?? "");
}

function trafficColumn(title: string, key: "recv_oct_details" | "send_oct_details"): Column<Connection> {
  return { title, sort: `${key}.rate`, numeric: true, minor: true, cell: (c) => <PerSecond of={c[key]} inBytes /> };
}

export function ConnectionsPage(): VNode {
  const { suffix, showVhost } = useScope();
  const columns: Columns<Connection> = [
    {
      title: "Name",
      sort: "name",
      cell: (c) => (
        <>
          <Link to={connectionPath(c.name)}>{c.name}</Link>
          <small>{clientName(c)}</small>
        </>
      ),
    },
    showVhost && { ...vhostColumn, minor: true },
    { title: "User", sort: "user", cell: (c) => c.user },
    { title: "State", sort: "state", cell: (c) => <State of={c.state} /> },
    {
      title: "Protocol",
      sort: "protocol",
      minor: true,
      cell: (c) => <Flags of={{ [c.protocol]: true, TLS: c.ssl }} />,
    },
    countColumn("Channels", "channels", true),
    trafficColumn("From client", "recv_oct_details"),
    trafficColumn("To client", "send_oct_details"),
  ];
  return (
    <Page title="Connections">
      <Card>
        <PagedList
          noun="connections"
          url={`${suffix && `/vhosts${suffix}`}/connections`}
          columns={columns}
          rowKey={(c) => c.name}
          hint="Point a client at this broker, and it shows here within a second."
        />
      </Card>
    </Page>
  );
}

function askToClose(connection: Connection): void {
  ask({
    title: "Close this connection?",
    submit: "Close connection",
    danger: true,
    body: (
      <p>
        Its unacknowledged messages go back to their queues. Its exclusive queues and their messages will be lost. The
        client may connect again.
      </p>
    ),
    run: async () => {
      await change("DELETE", connectionPath(connection.name));
      navigate("/connections");
      return "Connection closed.";
    },
  });
}

function Details({ connection: c }: { connection: Connection }): VNode {
  const flow = (perSecond = 0, total = 0) => ({ value: `${bytes(perSecond)}/s`, note: `${bytes(total)} in all` });
  return (
    <>
      <div class="stats">
        <Stat label="From client" {...flow(c.recv_oct_details?.rate, c.recv_oct)} />
        <Stat label="To client" {...flow(c.send_oct_details?.rate, c.send_oct)} />
        <Stat
          label="Connected for"
          value={duration(Date.now() - c.connected_at)}
          note={`since ${dateTime(c.connected_at)}`}
        />
      </div>
      <Card title="Channels">
        <ChannelList url={`${connectionPath(c.name)}/channels`} />
      </Card>
      <Card title="Details">
        <Facts
          of={{
            User: c.user,
            Node: c.node,
            Protocol: c.protocol,
            TLS: c.ssl ? "yes" : "no",
            Authentication: c.auth_mechanism,
            Heartbeat: c.timeout ? `${c.timeout}s` : "off",
            "Largest frame": c.frame_max > 0 && bytes(c.frame_max),
            "Channel limit": c.channel_max > 0 && count(c.channel_max),
            "Client properties": <Pairs of={c.client_properties} />,
          }}
        />
      </Card>
    </>
  );
}

export function ConnectionPage({ name }: { name: string }): VNode {
  const polled = useResource<Connection>(connectionPath(name));
  const shown = polled.error ? undefined : polled.data;
  const subtitle = shown && (
    <>
      <span>
        {clientName(shown)} in {shown.vhost}
      </span>
      <State of={shown.state} />
    </>
  );
  const close = shown && (hasRole("administrator") || shown.user === identity.value?.name) && (
    <Button kind="danger" onClick={() => askToClose(shown)}>
      Close connection
    </Button>
  );
  return (
    <Page title={name} parent={{ title: "Connections", href: "#/connections" }} subtitle={subtitle} actions={close}>
      <Loaded from={polled}>{(connection) => <Details connection={connection} />}</Loaded>
    </Page>
  );
}
