import assert from "node:assert/strict";
import { test } from "node:test";
import { receive, start } from "./harness.js";

test("a list searches, sorts and pages, and its URL remembers how", async (t) => {
  const { broker, page, user } = await start(t);
  const { channel } = await broker.connect();
  for (let n = 100; n < 160; n++) await channel.assertQueue(`q${n}`, { durable: false });
  channel.sendToQueue("q157", Buffer.from("x"));
  await channel.waitForConfirms();
  const firstRow = page.locator("tbody tr").first();

  await user.logIn();
  await user.menu("Queues");
  await user.sees("1–50 of 60");
  await user.click("Next");
  await user.sees("q150", firstRow);
  await user.click("Ready");
  await user.sees("q157", firstRow);
  await page.getByLabel("Search queues").fill("q12");
  await user.sees("10 in all");
  await page.reload();
  await user.sees("10 in all");

  await user.open("/queues?page=9");
  await user.sees("1–50 of 60");
  await user.open("/queues/%2F/missing");
  await user.sees("Not found");
  await user.open("/queues/%2F/.");
  await user.sees("A browser cannot ask for");
});

test("messages are published, browsed, moved, deleted and purged", async (t) => {
  const { broker, page, user } = await start(t);
  const { channel } = await broker.connect();
  await channel.assertQueue("inbox");
  await channel.assertQueue("aside");
  const headers = { "x-death": [7, { queue: {} }], trace: { "!": "long", value: 9007199254740993n } };
  channel.sendToQueue("inbox", Buffer.from([0, 255, 65]), { headers });
  for (let n = 1; n < 30; n++) channel.sendToQueue("inbox", Buffer.from(`letter ${n}.`));
  await channel.waitForConfirms();

  await user.logIn();
  await user.open("/queues/%2F/inbox/messages");
  await user.sees("00000  00 ff 41");
  await user.sees("trace: 9007199254740993");
  await user.click("Delete");
  await user.submit();
  await user.seesFigures({ Ready: 29 });
  await user.sees("letter 25.");

  await user.click("Next");
  await page.getByRole("row", { name: "letter 27." }).getByRole("checkbox").check();
  await user.click("Move 1 selected");
  await user.submit({ "To queue": "aside" });
  assert.equal(String((await channel.get("aside", { noAck: true })).content), "letter 27.");

  await user.seesFigures({ Ready: 28 });
  await user.click("Purge");
  await user.sees("28 ready messages", user.dialog);
  await page.keyboard.press("Enter"); // Focus starts on Cancel.
  await user.dialog.waitFor({ state: "detached" });
  assert.equal((await channel.checkQueue("inbox")).messageCount, 28);
  await user.click("Purge");
  await user.submit();
  await user.sees("Purged 28 messages");

  await user.click("Pause");
  await user.sees(/^paused$/);
  await user.click("Publish");
  await user.click("+ Priority");
  await user.fill({ Body: "by hand", "Value of priority": "high" });
  await user.click("Publish", user.dialog);
  await user.sees("priority must be a number", user.dialog);
  await user.submit({ "Value of priority": "3" });
  await user.click("Resume");
  const { content, properties } = await receive(channel, "inbox");
  assert.deepEqual([String(content), properties.priority, properties.deliveryMode], ["by hand", 3, 2]);

  await user.click("Delete queue");
  await user.submit();
  await user.sees("1 in all");
});

test("a binding is removed, and a refused declaration says why", async (t) => {
  const { broker, user } = await start(t);
  const { channel } = await broker.connect();
  await channel.assertQueue("jobs");
  await channel.bindQueue("jobs", "amq.headers", "a/b~c %", { "x-match": "any", size: 1 });

  await user.logIn();
  await user.open("/exchanges/%2F/amq.headers");
  await user.click("Unbind");
  await user.submit();
  assert.deepEqual(await broker.api("GET", "/exchanges/%2F/amq.headers/bindings/source"), []);

  await user.menu("Queues");
  await user.click("Add queue");
  await user.click("+ Message TTL");
  await user.fill({ Name: "jobs", "Value of x-message-ttl": "5000" });
  await user.click("Add queue", user.dialog);
  await user.sees("inequivalent arg 'x-message-ttl'", user.dialog);
  await user.submit({ Name: "brief" });
  assert.equal((await broker.api("GET", "/queues/%2F/brief")).arguments["x-message-ttl"], 5000);
});
