import type { VNode } from "preact";
import { change } from "../../api/client";
import { exchangePath } from "../../api/paths";
import { onlyAfterChanges, useResource } from "../../api/poll";
import { useScope } from "../../api/session";
import type { Exchange, Overview } from "../../api/types";
import { navigate } from "../../lib/route";
import { rateColumn, vhostColumn } from "../../parts/columns";
import { exchangeArguments } from "../../parts/known-keys";
import { VhostField } from "../../parts/vhost-field";
import { Button } from "../../ui/controls";
import { ask } from "../../ui/dialog";
import { FieldsEditor } from "../../ui/fields-editor";
import { Checkbox, Input, Select } from "../../ui/form";
import { Card, Page } from "../../ui/layout";
import { ExchangeLink } from "../../ui/links";
import { PagedList } from "../../ui/list";
import type { Columns } from "../../ui/table";
import { Flags } from "../../ui/values";

function TypeField(): VNode {
  const types = useResource<Overview>("/overview", onlyAfterChanges).data?.exchange_types ?? [];
  return <Select label="Type" name="type" options={types.map(({ name }) => name)} initial="direct" />;
}

function askToDeclareExchange(): void {
  ask({
    title: "Add an exchange",
    submit: "Add exchange",
    body: (
      <>
        <Input label="Name" name="name" required />
        <VhostField />
        <TypeField />
        <Checkbox label="Durable" name="durable" initial help="Survives a restart." />
        <Checkbox label="Auto-delete" name="auto_delete" help="Deleted when its last binding goes." />
        <Checkbox label="Internal" name="internal" help="Takes messages only from other exchanges." />
        <FieldsEditor label="Arguments" name="arguments" known={exchangeArguments} />
      </>
    ),
    run: async (values) => {
      const url = exchangePath({ vhost: values.text("vhost"), name: values.text("name") });
      await change("PUT", url, {
        type: values.text("type"),
        durable: values.checked("durable"),
        auto_delete: values.checked("auto_delete"),
        internal: values.checked("internal"),
        arguments: values.fields("arguments"),
      });
      navigate(url);
      return "Exchange declared.";
    },
  });
}

export function ExchangeFlags({ durable, auto_delete, internal, policy }: Exchange): VNode {
  return <Flags of={{ transient: !durable, "auto-delete": auto_delete, internal, policy }} />;
}

export function ExchangesPage(): VNode {
  const { suffix, showVhost } = useScope();
  const columns: Columns<Exchange> = [
    { title: "Name", sort: "name", cell: (x) => <ExchangeLink {...x} /> },
    showVhost && vhostColumn,
    { title: "Type", sort: "type", cell: (x) => x.type },
    { title: "Features", minor: true, cell: (x) => <ExchangeFlags {...x} /> },
    rateColumn("In", "publish_in_details"),
    rateColumn("Out", "publish_out_details"),
  ];
  const add = (
    <Button kind="primary" onClick={askToDeclareExchange}>
      Add exchange
    </Button>
  );
  return (
    <Page title="Exchanges" actions={add}>
      <Card>
        <PagedList noun="exchanges" url={`/exchanges${suffix}`} columns={columns} rowKey={(x) => [x.vhost, x.name]} />
      </Card>
    </Page>
  );
}
