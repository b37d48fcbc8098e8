import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { post } from "../api/client";
import { exchangePath } from "../api/paths";
import type { Binding } from "../api/types";
import { plural } from "../lib/format";
import { FieldsEditor } from "../ui/fields-editor";
import { Form, Input, Select, type Values } from "../ui/form";
import { Card } from "../ui/layout";
import { QueueLink } from "../ui/links";

const mostListed = 100;

export interface TestedRoute {
  queues: string[];
  /** The bindings and alternate exchanges that the message would follow. */
  steps: Pick<Binding, "source" | "destination" | "destination_type">[];
}

interface Props {
  vhost: string;
  /** With more than one, the user chooses. */
  exchanges: string[];
  onResult?: (route: TestedRoute) => void;
}

export function RouteTester({ vhost, exchanges, onResult }: Props): VNode {
  const [reached, setReached] = useState<string[]>();

  async function test(values: Values): Promise<void> {
    setReached(undefined);
    const exchange = values.text("exchange") || (exchanges[0] ?? "");
    const route = await post<TestedRoute>(`${exchangePath({ vhost, name: exchange })}/route`, {
      routing_key: values.text("key"),
      headers: values.fields("headers"),
    });
    setReached(route.queues);
    onResult?.(route);
  }

  return (
    <Card title="Route tester" actions={<span class="muted">Publishes nothing</span>}>
      <div class="padded inline-form">
        <Form submit="Test route" onSubmit={test}>
          {exchanges.length > 1 && <Select label="Exchange" name="exchange" options={exchanges} />}
          <Input label="Routing key" name="key" />
          <FieldsEditor label="Headers" name="headers" />
        </Form>
        <output class="row">
          {reached && <b>Reaches {reached.length ? `${plural(reached.length, "queue")}:` : "no queue."}</b>}
          {reached?.slice(0, mostListed).map((name) => (
            <QueueLink key={name} vhost={vhost} name={name} />
          ))}
          {reached && reached.length > mostListed && "…"}
        </output>
      </div>
    </Card>
  );
}
