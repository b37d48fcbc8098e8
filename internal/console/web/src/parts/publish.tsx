import { post } from "../api/client";
import { exchangePath } from "../api/paths";
import type { Named } from "../api/types";
import { ask } from "../ui/dialog";
import { FieldsEditor } from "../ui/fields-editor";
import { Checkbox, Input, TextArea } from "../ui/form";
import { exchangeTitle } from "../ui/links";
import { messageProperties } from "./known-keys";

/** With a queue's name, the routing key is that name and is not asked for. */
export function askToPublish(exchange: Named, queue?: string): void {
  ask({
    title: `Publish to ${queue ?? exchangeTitle(exchange.name)}`,
    submit: "Publish",
    body: (
      <>
        {queue === undefined && <Input label="Routing key" name="key" />}
        <TextArea label="Body" name="body" />
        <Checkbox label="The body is in base64" name="base64" />
        <Checkbox label="Persistent" name="persistent" initial help="Survives a restart in a durable queue." />
        <FieldsEditor label="Headers" name="headers" />
        <FieldsEditor label="Properties" name="properties" known={messageProperties} />
      </>
    ),
    run: async (values) => {
      const { routed } = await post<{ routed: boolean }>(`${exchangePath(exchange)}/publish`, {
        routing_key: queue ?? values.text("key"),
        payload: values.text("body"),
        payload_encoding: values.checked("base64") ? "base64" : "string",
        properties: {
          delivery_mode: values.checked("persistent") ? 2 : 1,
          headers: values.fields("headers"),
          ...values.fields("properties"),
        },
      });
      if (!routed) throw new Error("The message was published, but it reached no queue.");
      return "Published.";
    },
  });
}
