import { change } from "../../api/client";
import { queuePath } from "../../api/paths";
import type { Queue } from "../../api/types";
import { plural } from "../../lib/format";
import { navigate } from "../../lib/route";
import { queueArguments } from "../../parts/known-keys";
import { VhostField } from "../../parts/vhost-field";
import { ask } from "../../ui/dialog";
import { FieldsEditor } from "../../ui/fields-editor";
import { Checkbox, Input, Select } from "../../ui/form";
import { toast } from "../../ui/toast";

const vhostDefault = "the virtual host's default";

export function askToDeclareQueue(): void {
  ask({
    title: "Add a queue",
    submit: "Add queue",
    body: (
      <>
        <Input label="Name" name="name" required />
        <VhostField />
        <Select label="Type" name="type" options={[vhostDefault, "classic", "quorum"]} />
        <Checkbox label="Durable" name="durable" initial help="Survives a restart." />
        <Checkbox label="Auto-delete" name="auto_delete" help="Deleted when its last consumer leaves." />
        <FieldsEditor label="Arguments" name="arguments" known={queueArguments} />
      </>
    ),
    run: async (values) => {
      const url = queuePath({ vhost: values.text("vhost"), name: values.text("name") });
      const type = values.text("type");
      await change("PUT", url, {
        durable: values.checked("durable"),
        auto_delete: values.checked("auto_delete"),
        arguments: { "x-queue-type": type === vhostDefault ? undefined : type, ...values.fields("arguments") },
      });
      navigate(url);
      return "Queue declared.";
    },
  });
}

export function askToPurge(queue: Queue): void {
  ask({
    title: `Purge ${queue.name}?`,
    submit: "Purge",
    danger: true,
    body: (
      <p>
        <b>{plural(queue.messages_ready ?? 0, "ready message")}</b> will be lost, with any that arrive before you
        confirm. Unacknowledged messages stay.
      </p>
    ),
    run: async () => {
      const response = await change("DELETE", `${queuePath(queue)}/contents`);
      return `Purged ${plural(Number(response.headers.get("X-Message-Count")), "message")}.`;
    },
  });
}

export function askToDeleteQueue(queue: Queue): void {
  ask({
    title: `Delete ${queue.name}?`,
    submit: "Delete queue",
    danger: true,
    body: (
      <p>
        The queue, its bindings and <b>{plural(queue.messages ?? 0, "message")}</b> will be lost.
        {queue.consumers > 0 && ` ${plural(queue.consumers, "consumer")} will be cancelled.`}
      </p>
    ),
    run: async () => {
      await change("DELETE", queuePath(queue));
      navigate("/queues");
      return "Queue deleted.";
    },
  });
}

export function togglePause(queue: Queue): void {
  change("PUT", `${queuePath(queue)}/${queue.paused ? "resume" : "pause"}`).then(
    () => toast(queue.paused ? "Deliveries resumed." : "Deliveries paused. The queue still takes messages."),
    (error: Error) => toast(error.message),
  );
}
