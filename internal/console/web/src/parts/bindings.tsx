import type { VNode } from "preact";
import { change } from "../api/client";
import { rarely, useResource } from "../api/poll";
import type { Binding } from "../api/types";
import { path } from "../lib/url";
import { Button } from "../ui/controls";
import { ask } from "../ui/dialog";
import { FieldsEditor } from "../ui/fields-editor";
import { Input, Select } from "../ui/form";
import { Card, Loaded } from "../ui/layout";
import { ExchangeLink, QueueLink } from "../ui/links";
import { LocalList } from "../ui/list";
import type { Columns } from "../ui/table";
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

export function BindingsCard({ title, url, own }: { title: string; url: string; own: OwnEnd }): VNode {
  const outgoing = "source" in own;
  const columns: Columns<Binding> = [
    outgoing
      ? { title: "To", sort: "destination", cell: (b) => <Destination {...b} /> }
      : { title: "From", sort: "source", cell: (b) => <ExchangeLink vhost={b.vhost} name={b.source} /> },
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
  return (
    <Card title={title} actions={<Button onClick={() => askToBind(own)}>Add binding</Button>}>
      <Loaded from={useResource<Binding[]>(url, rarely)}>
        {(rows) => (
          <LocalList
            noun="bindings"
            rows={rows}
            columns={columns}
            rowKey={(b) => [b.source, b.destination, b.destination_type, b.routing_key, b.properties_key]}
            hint={outgoing && "What is published here reaches no queue until one is bound."}
          />
        )}
      </Loaded>
    </Card>
  );
}
