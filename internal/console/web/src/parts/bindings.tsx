import type { VNode } from "preact";
import { change } from "../api/client";
import { exchangePath, queuePath } from "../api/paths";
import { rarely, useResource } from "../api/poll";
import type { Binding, Named } from "../api/types";
import { path } from "../lib/url";
import { Button } from "../ui/controls";
import { ask } from "../ui/dialog";
import { FieldsEditor } from "../ui/fields-editor";
import { Input, Select } from "../ui/form";
import { Card, Loaded } from "../ui/layout";
import { ExchangeLink, QueueLink } from "../ui/links";
import { LocalList, PagedList } from "../ui/list";
import type { Column, Columns } from "../ui/table";
import { Badge, Code, Pairs } from "../ui/values";
import { bindingArguments } from "./known-keys";

type Ends = Pick<Binding, "vhost" | "source" | "destination" | "destination_type">;
/** The end whose page this is. */
type OwnEnd = Omit<Ends, "source"> | Pick<Ends, "vhost" | "source">;

function endsPath({ vhost, source, destination_type, destination }: Ends): string {
  return path`/bindings/${vhost}/e/${source}/${destination_type === "queue" ? "q" : "e"}/${destination}`;
}

function askToBind(own: OwnEnd): void {
  ask({
    title: "source" in own ? `Bind from ${own.source}` : `Bind to ${own.destination}`,
    submit: "Bind",
    body: (
      <>
        {"source" in own ? (
          <>
            <Input label="Destination" name="destination" required />
            <Select label="Kind" name="kind" options={["queue", "exchange"]} />
          </>
        ) : (
          <Input label="From exchange" name="source" required />
        )}
        <Input label="Routing key" name="key" help="In a topic exchange, * is one word and # is any number of words." />
        <FieldsEditor label="Arguments" name="arguments" known={bindingArguments} />
      </>
    ),
    run: async (values) => {
      const ends: Ends = {
        source: values.text("source"),
        destination: values.text("destination"),
        destination_type: values.text("kind") as Ends["destination_type"],
        ...own,
      };
      await change("POST", endsPath(ends), { routing_key: values.text("key"), arguments: values.fields("arguments") });
      return "Bound.";
    },
  });
}

function askToUnbind(binding: Binding): void {
  ask({
    title: "Remove this binding?",
    submit: "Unbind",
    danger: true,
    body: (
      <p>
        Messages from <b>{binding.source}</b> that match <Code of={binding.routing_key} /> will no longer reach{" "}
        <b>{binding.destination}</b>. Those that match no other binding will be dropped.
      </p>
    ),
    run: async () => {
      await change("DELETE", endsPath(binding) + path`/${binding.properties_key}`);
      return "Unbound.";
    },
  });
}

function Destination({ vhost, destination, destination_type }: Binding): VNode {
  if (destination_type === "queue") return <QueueLink vhost={vhost} name={destination} />;
  return (
    <>
      <ExchangeLink vhost={vhost} name={destination} /> <Badge>exchange</Badge>
    </>
  );
}

function columnsAfter(otherEnd: Column<Binding>): Columns<Binding> {
  return [
    otherEnd,
    { title: "Routing key", sort: "routing_key", cell: (b) => <Code of={b.routing_key} /> },
    { title: "Arguments", minor: true, cell: (b) => <Pairs of={b.arguments} /> },
    {
      title: "",
      cell: (b) =>
        b.source !== "" && (
          <Button kind="quiet" onClick={() => askToUnbind(b)}>
            Unbind
          </Button>
        ),
    },
  ];
}

const rowKey = (b: Binding): string[] => [b.source, b.destination, b.destination_type, b.routing_key, b.properties_key];

/** The broker pages these, since an exchange may feed every queue. */
export function BindingsFrom({ vhost, name }: Named): VNode {
  return (
    <Card title="Routes to" actions={<Button onClick={() => askToBind({ vhost, source: name })}>Add binding</Button>}>
      <PagedList
        noun="bindings"
        url={`${exchangePath({ vhost, name })}/bindings/source`}
        sortedBy="destination"
        columns={columnsAfter({ title: "To", sort: "destination", cell: (b) => <Destination {...b} /> })}
        rowKey={rowKey}
        hint="What is published here reaches no queue until one is bound."
      />
    </Card>
  );
}

export function BindingsTo({ kind, ...named }: Named & { kind: Binding["destination_type"] }): VNode {
  const url = kind === "queue" ? `${queuePath(named)}/bindings` : `${exchangePath(named)}/bindings/destination`;
  const bind = (): void => askToBind({ vhost: named.vhost, destination: named.name, destination_type: kind });
  const columns = columnsAfter({
    title: "From",
    sort: "source",
    cell: (b) => <ExchangeLink vhost={b.vhost} name={b.source} />,
  });
  return (
    <Card
      title={kind === "queue" ? "Bindings" : "Fed by other exchanges"}
      actions={<Button onClick={bind}>Add binding</Button>}
    >
      <Loaded from={useResource<Binding[]>(url, rarely)}>
        {(rows) => <LocalList noun="bindings" rows={rows} columns={columns} rowKey={rowKey} />}
      </Loaded>
    </Card>
  );
}
