import assert from "node:assert/strict";
import { test } from "node:test";
import { receive, start } from "./harness.js";

async function addQueue(user, name, deadLetterExchange) {
  await user.menu("Queues");
  await user.click("Add queue");
  if (deadLetterExchange) {
    await user.click("+ Dead-letter exchange");
    await user.fill({ "Value of x-dead-letter-exchange": deadLetterExchange });
  }
  await user.submit({ Name: name });
  await user.seesHeading(name);
}

async function bind(user, exchange, key) {
  await user.click("Add binding");
  await user.submit({ "From exchange": exchange, "Routing key": key });
  await user.sees(exchange, user.card("Bindings"));
}

test("from a new broker to a replayed dead letter", async (t) => {
  const { broker, page, user } = await start(t);
  await user.logIn();

  await user.menu("Virtual hosts");
  await user.click("Add virtual host");
  await user.submit({ Name: "shop" });
  await user.menu("Users");
  await user.click("Add user");
  await user.submit({ Name: "clerk", Password: "secret", "Password again": "secret", management: true });
  await user.click("Set permission");
  await user.submit({ "Virtual host": { choose: "shop" } });
  await user.click("Log out");
  await user.logIn("clerk", "secret");

  await user.menu("Exchanges");
  await user.click("Add exchange");
  await user.submit({ Name: "events", Type: { choose: "topic" } });
  await addQueue(user, "failed");
  await bind(user, "amq.fanout", "");
  await addQueue(user, "orders", "amq.fanout");
  await bind(user, "events", "order.*");

  const { channel, closed } = await broker.connect({ username: "clerk", password: "secret", vhost: "shop" });
  for (const id of ["9007199254740993", "2", "3"]) {
    channel.publish("events", "order.created", Buffer.from(`{"id":${id}}`), { headers: { tenant: "north" } });
  }
  await user.seesFigures({ Ready: 3, Unacknowledged: 0, Enqueued: 3, Dequeued: 0 });
  await page.mouse.move(0, 0); // Under the pointer, a legend shows the past.
  await page.locator(".u-series", { hasText: "Ready" }).getByText("3").waitFor();
  await channel.prefetch(1);
  const first = await receive(channel, "orders");
  await user.seesFigures({ Ready: 2, Unacknowledged: 1 });
  channel.reject(first, false);
  channel.ack(await receive(channel, "orders"));
  channel.ack(await receive(channel, "orders"));
  await user.seesFigures({ Ready: 0, Unacknowledged: 0, Enqueued: 3, Dequeued: 3 });

  await user.menu("Topology");
  await user.fill({ Exchange: { choose: "events" }, "Routing key": "order.paid" }, page);
  await user.click("Test route");
  await user.sees("Reaches 1 queue");
  await user.sees("orders", page.locator(".box.queue.reached"));
  assert.equal(await page.locator(".arrow.dead-letter").count(), 1);
  assert.equal((await channel.checkQueue("orders")).messageCount, 0);

  await page.locator(".box", { hasText: "failed" }).click();
  await user.follow("Messages");
  const message = page.getByRole("region", { name: /^Message #/ });
  await user.sees('"id": 9007199254740993', message);
  await user.sees("tenant: north", message);
  await user.sees("rejected", message.getByRole("row", { name: "orders" }));
  await user.click("Replay", message);
  await user.submit();
  await user.sees("No messages");
  assert.equal(String((await receive(channel, "orders")).content), '{"id":9007199254740993}');

  await user.menu("Connections");
  await page.getByRole("row", { name: "clerk" }).getByRole("link").click();
  await user.click("Close connection");
  await user.submit();
  assert.match((await closed).message, /CONNECTION.FORCED/);
});
