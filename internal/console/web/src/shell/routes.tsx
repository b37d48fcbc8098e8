import type { VNode } from "preact";
import { hasRole, type Role } from "../api/session";
import { BridgesPage } from "../pages/admin/bridges";
import { DefinitionsPage } from "../pages/admin/definitions";
import { LimitsPage } from "../pages/admin/limits";
import { PoliciesPage, PolicyPage } from "../pages/admin/policies";
import { UserPage, UsersPage } from "../pages/admin/users";
import { VhostPage, VhostsPage } from "../pages/admin/vhosts";
import { ChannelPage, ChannelsPage } from "../pages/clients/channels";
import { ConnectionPage, ConnectionsPage } from "../pages/clients/connections";
import { ExchangePage } from "../pages/exchanges/detail";
import { ExchangesPage } from "../pages/exchanges/list";
import { NodePage, NodesPage } from "../pages/node";
import { OverviewPage } from "../pages/overview";
import { QueuePage } from "../pages/queues/detail";
import { QueuesPage } from "../pages/queues/list";
import { TopologyPage } from "../pages/topology/page";
import { Empty, Page } from "../ui/layout";

/** Each * is a name, and is passed to the page. */
const pages: Record<string, (first: string, second: string) => VNode> = {
  "": () => <OverviewPage />,
  nodes: () => <NodesPage />,
  "nodes/*": (name) => <NodePage name={name} />,
  queues: () => <QueuesPage />,
  "queues/*/*": (vhost, name) => <QueuePage vhost={vhost} name={name} />,
  "queues/*/*/messages": (vhost, name) => <QueuePage vhost={vhost} name={name} browsing />,
  exchanges: () => <ExchangesPage />,
  "exchanges/*/*": (vhost, name) => <ExchangePage vhost={vhost} name={name} />,
  topology: () => <TopologyPage />,
  connections: () => <ConnectionsPage />,
  "connections/*": (name) => <ConnectionPage name={name} />,
  channels: () => <ChannelsPage />,
  "channels/*": (name) => <ChannelPage name={name} />,
  users: () => <UsersPage />,
  "users/*": (name) => <UserPage name={name} />,
  vhosts: () => <VhostsPage />,
  "vhosts/*": (name) => <VhostPage name={name} />,
  policies: () => <PoliciesPage />,
  "policies/*/*": (vhost, name) => <PolicyPage kind="policies" vhost={vhost} name={name} />,
  "operator-policies/*/*": (vhost, name) => <PolicyPage kind="operator-policies" vhost={vhost} name={name} />,
  limits: () => <LimitsPage />,
  bridges: () => <BridgesPage />,
  definitions: () => <DefinitionsPage />,
};

const rolesNeeded = new Map<string, Role>([
  ["nodes", "monitoring"],
  ["users", "administrator"],
  ["vhosts", "administrator"],
  ["policies", "policymaker"],
  ["operator-policies", "policymaker"],
  ["limits", "administrator"],
  ["bridges", "monitoring"],
  ["definitions", "administrator"],
]);

/** A section is the first segment of a path. */
export function isOffered(section: string): boolean {
  const role = rolesNeeded.get(section);
  return !role || hasRole(role);
}

export function pageAt(segments: string[]): VNode {
  const [section = "", ...rest] = segments;
  if (!isOffered(section)) {
    return (
      <Page title="Not allowed">
        <Empty title={`This page needs the ${rolesNeeded.get(section)} tag`} />
      </Page>
    );
  }
  const pattern = [section, ...rest.map((segment, i) => (i < 2 ? "*" : segment))].join("/");
  const page = Object.hasOwn(pages, pattern) ? pages[pattern] : undefined;
  return (
    page?.(rest[0] ?? "", rest[1] ?? "") ?? (
      <Page title="Not found">
        <Empty title="There is no such page" />
      </Page>
    )
  );
}
