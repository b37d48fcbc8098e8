import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { rarely, usePolled } from "../../api/poll";
import { chosenVhost, vhosts } from "../../api/session";
import { count } from "../../lib/format";
import { route, updateQuery } from "../../lib/route";
import { useStore } from "../../lib/store";
import { RouteTester, type TestedRoute } from "../../parts/route-tester";
import { Search } from "../../ui/controls";
import { Card, Empty, Loaded, Page } from "../../ui/layout";
import { loadTopology, mostQueues, type Topology } from "./load";
import { Legend, Picture } from "./picture";

/** The exchanges that route something come first. */
function testable({ exchanges, bindings }: Topology): string[] {
  const names = [...bindings.map(({ source }) => source), ...exchanges.map(({ name }) => name)];
  return [...new Set(names.filter(Boolean)), "amq.default"];
}

function VhostTopology({ vhost }: { vhost: string }): VNode {
  const { search = "" } = useStore(route).query;
  const [tested, setTested] = useState<TestedRoute>();
  return (
    <Loaded from={usePolled(search, (signal) => loadTopology(vhost, search, signal), rarely)}>
      {(topology) => (
        <>
          <RouteTester vhost={vhost} exchanges={testable(topology)} onResult={setTested} />
          <Card>
            <div class="toolbar">
              <Search noun="queues" value={search} onChange={(to) => updateQuery({ search: to })} />
              <div class="row muted">
                {topology.matching > mostQueues && (
                  <b>
                    The first {mostQueues} of {count(topology.matching)} queues
                  </b>
                )}
                {topology.partial && <b>Not every binding is drawn</b>}
                <Legend />
              </div>
            </div>
            {topology.matching ? (
              <Picture vhost={vhost} topology={topology} route={tested} />
            ) : (
              <Empty title="No queues to draw">Queues show here with the exchanges that feed them.</Empty>
            )}
          </Card>
        </>
      )}
    </Loaded>
  );
}

export function TopologyPage(): VNode {
  const [first] = useStore(vhosts);
  const vhost = useStore(chosenVhost) || first;
  return (
    <Page title="Topology" subtitle={vhost && `of the virtual host ${vhost}`}>
      {vhost ? <VhostTopology key={vhost} vhost={vhost} /> : <Empty title="No virtual host" />}
    </Page>
  );
}
