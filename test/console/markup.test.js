import assert from "node:assert/strict";
import { test } from "node:test";
import { start } from "./harness.js";

// Besides markup, it has what breaks a URL or a style.
const marked = (label) => `<i id=injected>${label}</i><img src=x> "'&amp;/?#%2F 兔`;
const segment = encodeURIComponent;

test("names, tags, properties and bodies stay text", async (t) => {
  const { broker, page, user } = await start(t);
  const names = ["vhost", "about", "user", "tag", "queue", "dead", "exchange", "key", "policy", "client", "consumer"];
  const m = Object.fromEntries([...names, "header", "value", "type", "body"].map((label) => [label, marked(label)]));

  await broker.api("PUT", `/vhosts/${segment(m.vhost)}`, { description: m.about });
  await broker.api("PUT", `/users/${segment(m.user)}`, { password: "secret", tags: ["administrator", m.tag] });
  await broker.api("PUT", `/permissions/${segment(m.vhost)}/${segment(m.user)}`, {
    configure: ".*",
    write: ".*",
    read: ".*",
  });
  await broker.api("PUT", `/policies/${segment(m.vhost)}/${segment(m.policy)}`, {
    pattern: "queue",
    definition: { "dead-letter-exchange": "", "dead-letter-routing-key": m.dead },
  });
  await broker.api("PUT", `/vhost-limits/${segment(m.vhost)}/max-queues`, { value: 10 });

  const clientProperties = { connection_name: m.client };
  const { channel } = await broker.connect({ username: m.user, password: "secret", vhost: m.vhost, clientProperties });
  await channel.assertExchange(m.exchange, "direct", { arguments: { [m.header]: m.value } });
  await channel.assertQueue(m.queue, { arguments: { [m.header]: m.value } });
  await channel.assertQueue(m.dead);
  await channel.bindQueue(m.queue, m.exchange, m.key);
  await channel.consume(m.queue, (message) => channel.reject(message, false), { consumerTag: m.consumer });
  channel.publish(m.exchange, m.key, Buffer.from(m.body), { type: m.type, headers: { [m.header]: m.value } });

  async function shows(...labels) {
    for (const label of labels) await user.sees(m[label], page.getByRole("main"));
    assert.equal(await page.locator("#injected, img[src=x]").count(), 0);
  }
  async function visit(list, label, ...shown) {
    await user.menu(list);
    await user.seesHeading(list);
    await shows(label);
    await user.follow(m[label]);
    await user.seesHeading(m[label]);
    await shows(...shown);
  }

  await user.logIn(m.user, "secret");
  await page.getByLabel("Show virtual host").selectOption(m.vhost);
  await visit("Virtual hosts", "vhost", "about", "user");
  await visit("Users", "user", "tag", "vhost");
  await visit("Policies", "policy", "dead");
  await visit("Exchanges", "exchange", "queue", "key", "header", "value");
  await visit("Queues", "queue", "exchange", "key", "consumer", "policy", "header", "value");
  await user.click("Delete queue");
  await user.sees(m.queue, user.dialog);
  await user.click("Cancel");

  await visit("Queues", "dead");
  await user.seesFigures({ Ready: 1 });
  await user.follow("Messages");
  await shows("body", "type", "header", "value", "queue");

  await user.menu("Limits");
  await user.sees("max-queues");
  await shows("vhost");
  await user.menu("Topology");
  await page.locator("svg title", { hasText: m.exchange }).waitFor({ state: "attached" });
  await shows("vhost");
  await user.menu("Connections");
  await shows("client", "user");
  await page.getByRole("row", { name: m.client }).getByRole("link").click();
  await shows("client", "vhost");
  await user.card("Channels").getByRole("link").click();
  await shows("consumer", "queue");
});
