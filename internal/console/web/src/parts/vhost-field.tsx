import type { VNode } from "preact";
import { chosenVhost, vhosts } from "../api/session";
import { useStore } from "../lib/store";
import { Select } from "../ui/form";

export function VhostField(): VNode {
  return <Select label="Virtual host" name="vhost" options={useStore(vhosts)} initial={chosenVhost.value} />;
}
