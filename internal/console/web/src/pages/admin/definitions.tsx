import type { VNode } from "preact";
import { change, download } from "../../api/client";
import { chosenVhost, useScope } from "../../api/session";
import { ask } from "../../ui/dialog";
import { Form, Input } from "../../ui/form";
import { Card, Page } from "../../ui/layout";

async function save(url: string): Promise<void> {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await download(url));
  link.download = `definitions-${new Date().toISOString().slice(0, 10)}.json`;
  link.click();
  URL.revokeObjectURL(link.href);
}

function askToImport(url: string, file: File): void {
  ask({
    title: `Import ${file.name}?`,
    submit: "Import",
    danger: true,
    body: (
      <p>Users, passwords, permissions and policies with the same names will be overwritten. Nothing is deleted.</p>
    ),
    run: async () => {
      await change("POST", url, file);
      return "Definitions imported.";
    },
  });
}

export function DefinitionsPage(): VNode {
  const url = `/definitions${useScope().suffix}`;
  const vhost = chosenVhost.value;
  return (
    <Page title="Definitions" subtitle={vhost ? `of the virtual host ${vhost}` : "of the whole broker"}>
      <div class="columns">
        <Card title="Export">
          <div class="padded">
            <Form submit="Download definitions" onSubmit={() => save(url)}>
              <p>
                A JSON file of queues, exchanges, bindings and policies, which RabbitMQ can import too. It holds no
                messages. {!vhost && "It also has virtual hosts, permissions and users, with their password hashes."}
              </p>
            </Form>
          </div>
        </Card>
        <Card title="Import">
          <div class="padded">
            <Form submit="Import definitions" onSubmit={async (values) => askToImport(url, values.file("file"))}>
              <p>A file exported by Leveret or RabbitMQ. It is imported whole or not at all.</p>
              <Input label="File" name="file" type="file" required />
            </Form>
          </div>
        </Card>
      </div>
    </Page>
  );
}
