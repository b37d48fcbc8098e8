import type { VNode } from "preact";
import { exchangePath, queuePath } from "../api/paths";
import type { Named } from "../api/types";

export function exchangeTitle(name: string): string {
  return name || "(default exchange)";
}

export function Link({ to, children }: { to: string; children: string }): VNode {
  return <a href={`#${to}`}>{children}</a>;
}

export function QueueLink({ vhost, name }: Named): VNode {
  return <Link to={queuePath({ vhost, name })}>{name}</Link>;
}

export function ExchangeLink({ vhost, name }: Named): VNode {
  return <Link to={exchangePath({ vhost, name })}>{exchangeTitle(name)}</Link>;
}
