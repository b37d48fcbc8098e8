import type { VNode } from "preact";
import { channelPath, connectionPath } from "../../api/paths";
import { useResource } from "../../api/poll";
import { useScope } from "../../api/session";
import type { Channel } from "../../api/types";
import { count, rate } from "../../lib/format";
import { countColumn, rateColumn, vhostColumn } from "../../parts/columns";
import { ConsumersCard } from "../../parts/consumers";
import { Card, Loaded, Page } from "../../ui/layout";
import { Link } from "../../ui/links";
import { PagedList } from "../../ui/list";
import type { Columns } from "../../ui/table";
import { Facts, Flags, Stat, State } from "../../ui/values";

function Mode({ state, confirm, transactional }: Channel): VNode {
  return (
    <>
      <State of={state} /> <Flags of={{ confirm, transactional }} />
    </>
  );
}

export function ChannelList({ url, showVhost = false }: { url: string; showVhost?: boolean }): VNode {
  const columns: Columns<Channel> = [
    { title: "Name", sort: "name", cell: (c) => <Link to={channelPath(c.name)}>{c.name}</Link> },
    showVhost && { ...vhostColumn, minor: true },
    { title: "User", sort: "user", minor: true, cell: (c) => c.user },
    { title: "State", sort: "state", minor: true, cell: (c) => <Mode {...c} /> },
    countColumn("Consumers", "consumer_count", true),
    countColumn("Prefetch", "prefetch_count", true),
    countColumn("Unacked", "messages_unacknowledged"),
    rateColumn("Published", "publish_details"),
    rateColumn("Delivered", "deliver_get_details"),
  ];
  return (
    <PagedList
      noun="channels"
      url={url}
      columns={columns}
      rowKey={(c) => c.name}
      hint="A client opens channels on its connection to publish and consume."
    />
  );
}

export function ChannelsPage(): VNode {
  const { suffix, showVhost } = useScope();
  return (
    <Page title="Channels">
      <Card>
        <ChannelList url={`${suffix && `/vhosts${suffix}`}/channels`} showVhost={showVhost} />
      </Card>
    </Page>
  );
}

export function ChannelPage({ name }: { name: string }): VNode {
  const polled = useResource<Channel>(channelPath(name));
  return (
    <Page
      title={name}
      parent={{ title: "Channels", href: "#/channels" }}
      subtitle={polled.data && <Mode {...polled.data} />}
    >
      <Loaded from={polled}>
        {(c) => (
          <>
            <div class="stats">
              <Stat label="Published" value={rate(c.message_stats?.publish_details?.rate)} />
              <Stat label="Delivered" value={rate(c.message_stats?.deliver_get_details?.rate)} />
              <Stat label="Unacknowledged" value={count(c.messages_unacknowledged)} />
              <Stat label="Unconfirmed" value={count(c.messages_unconfirmed)} />
            </div>
            <ConsumersCard of="channel" rows={c.consumer_details} />
            <Card title="Details">
              <Facts
                of={{
                  Connection: <Link to={connectionPath(c.connection_details.name)}>{c.connection_details.name}</Link>,
                  "Virtual host": c.vhost,
                  User: c.user,
                  Prefetch: c.prefetch_count ? count(c.prefetch_count) : "unlimited",
                  "Uncommitted messages": c.transactional && count(c.messages_uncommitted),
                  "Uncommitted acks": c.transactional && count(c.acks_uncommitted),
                }}
              />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}
