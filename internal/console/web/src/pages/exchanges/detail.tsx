import type { VNode } from "preact";
import { change } from "../../api/client";
import { exchangePath } from "../../api/paths";
import { useResource } from "../../api/poll";
import type { Exchange, MessageStats, Named } from "../../api/types";
import { count, rate } from "../../lib/format";
import { navigate } from "../../lib/route";
import { BindingsFrom, BindingsTo } from "../../parts/bindings";
import { askToPublish } from "../../parts/publish";
import { RouteTester } from "../../parts/route-tester";
import { Button } from "../../ui/controls";
import { ask } from "../../ui/dialog";
import { Card, Empty, Loaded, Page } from "../../ui/layout";
import { exchangeTitle } from "../../ui/links";
import { Badge, Facts, Pairs, Stat } from "../../ui/values";
import { ExchangeFlags } from "./list";

function askToDeleteExchange(exchange: Exchange): void {
  ask({
    title: `Delete ${exchange.name}?`,
    submit: "Delete exchange",
    danger: true,
    body: <p>The exchange and its bindings will be lost, and clients that publish to it will get an error.</p>,
    run: async () => {
      await change("DELETE", exchangePath(exchange));
      navigate("/exchanges");
      return "Exchange deleted.";
    },
  });
}

function Actions({ exchange }: { exchange: Exchange }): VNode {
  const builtIn = exchange.name === "" || exchange.name.startsWith("amq.");
  return (
    <>
      {!exchange.internal && <Button onClick={() => askToPublish(exchange)}>Publish</Button>}
      {!builtIn && (
        <Button kind="danger" onClick={() => askToDeleteExchange(exchange)}>
          Delete exchange
        </Button>
      )}
    </>
  );
}

function Figures({ publish_in = 0, publish_out = 0, ...rates }: MessageStats): VNode {
  return (
    <div class="stats">
      <Stat label="In" value={rate(rates.publish_in_details?.rate)} note={`${count(publish_in)} published here`} />
      <Stat label="Out" value={rate(rates.publish_out_details?.rate)} note={`${count(publish_out)} routed to queues`} />
    </div>
  );
}

function Bindings({ vhost, name }: Named): VNode {
  if (name === "") {
    return (
      <Card>
        <Empty title="Every queue is bound by its name">The default exchange takes no other bindings.</Empty>
      </Card>
    );
  }
  return (
    <>
      <BindingsFrom vhost={vhost} name={name} />
      <BindingsTo kind="exchange" vhost={vhost} name={name} />
    </>
  );
}

export function ExchangePage({ vhost, name: nameInURL }: Named): VNode {
  const name = nameInURL === "amq.default" ? "" : nameInURL;
  const polled = useResource<Exchange>(exchangePath({ vhost, name }));
  const shown = polled.error ? undefined : polled.data;
  const subtitle = shown && (
    <>
      <span>in {vhost}</span>
      <Badge>{shown.type}</Badge>
      <ExchangeFlags {...shown} />
    </>
  );
  return (
    <Page
      title={exchangeTitle(name)}
      parent={{ title: "Exchanges", href: "#/exchanges" }}
      subtitle={subtitle}
      actions={shown && <Actions exchange={shown} />}
    >
      <Loaded from={polled}>
        {(exchange) => (
          <>
            <Figures {...exchange.message_stats} />
            <RouteTester vhost={vhost} exchanges={[name]} />
            <Bindings vhost={vhost} name={name} />
            <Card title="Settings">
              <Facts
                of={{
                  Arguments: <Pairs of={exchange.arguments} />,
                  Policy: exchange.policy,
                }}
              />
            </Card>
          </>
        )}
      </Loaded>
    </Page>
  );
}
