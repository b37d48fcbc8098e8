// A thing's path is the same in the API and, after "#", in the console.
import { path } from "../lib/url";
import type { Named } from "./types";

export const queuePath = ({ vhost, name }: Named): string => path`/queues/${vhost}/${name}`;
export const exchangePath = ({ vhost, name }: Named): string => path`/exchanges/${vhost}/${name || "amq.default"}`;
export const connectionPath = (name: string): string => path`/connections/${name}`;
export const channelPath = (name: string): string => path`/channels/${name}`;
export const nodePath = (name: string): string => path`/nodes/${name}`;
export const userPath = (name: string): string => path`/users/${name}`;
export const vhostPath = (name: string): string => path`/vhosts/${name}`;
