import type { VNode } from "preact";
import { chosenVhost, logOut, vhosts } from "../api/session";
import { route } from "../lib/route";
import { useStore } from "../lib/store";
import { theme, toggleTheme } from "../lib/theme";
import { Button } from "../ui/controls";
import { toast } from "../ui/toast";
import { isOffered } from "./routes";

const menu = {
  Broker: { "": "Overview", queues: "Queues", exchanges: "Exchanges", topology: "Topology", nodes: "Nodes" },
  Clients: { connections: "Connections", channels: "Channels" },
  Admin: {
    users: "Users",
    vhosts: "Virtual hosts",
    policies: "Policies",
    limits: "Limits",
    bridges: "Bridges",
    definitions: "Definitions",
  },
};

function MenuGroup({ title, sections }: { title: string; sections: Record<string, string> }): VNode | null {
  const [current = ""] = useStore(route).segments;
  const offered = Object.entries(sections).filter(([section]) => isOffered(section));
  if (offered.length === 0) return null;
  return (
    <>
      <span>{title}</span>
      {offered.map(([section, label]) => (
        <a key={section} href={`#/${section}`} aria-current={section === current ? "page" : undefined}>
          {label}
        </a>
      ))}
    </>
  );
}

function VhostChooser(): VNode {
  return (
    <select
      aria-label="Show virtual host"
      value={useStore(chosenVhost)}
      onChange={(event) => chosenVhost.set(event.currentTarget.value)}
    >
      <option value="">All virtual hosts</option>
      {useStore(vhosts).map((name) => (
        <option key={name} value={name}>
          {name}
        </option>
      ))}
    </select>
  );
}

export function Sidebar({ user }: { user: string }): VNode {
  return (
    <aside class="sidebar">
      <a class="brand" href="#/">
        <img src="icon.svg" alt="" />
        Leveret
      </a>
      <VhostChooser />
      <nav aria-label="Main">
        {Object.entries(menu).map(([title, sections]) => (
          <MenuGroup key={title} title={title} sections={sections} />
        ))}
      </nav>
      <footer>
        <span title={user}>{user}</span>
        <Button kind="quiet" onClick={toggleTheme}>
          {useStore(theme) === "dark" ? "Light theme" : "Dark theme"}
        </Button>
        <Button kind="quiet" onClick={() => logOut().catch((error: Error) => toast(error.message))}>
          Log out
        </Button>
      </footer>
    </aside>
  );
}
