import assert from "node:assert/strict";
import { test } from "node:test";
import { start } from "./harness.js";

test("a session is an expiring cookie that scripts cannot read, and its end leads to the login", async (t) => {
  const { broker, page, user } = await start(t);
  await broker.api("PUT", "/users/ann", { password: "secret", tags: ["management"] });

  await page.getByLabel("Username").waitFor();
  await page.keyboard.type("ann");
  await page.keyboard.press("Tab");
  await page.keyboard.type("wrong\n");
  await user.sees("Login failed");
  await user.logIn("ann", "secret");

  const [{ httpOnly, sameSite, expires }] = await page.context().cookies();
  assert.deepEqual({ httpOnly, sameSite }, { httpOnly: true, sameSite: "Strict" });
  assert.ok(expires > Date.now() / 1000);
  await page.reload();
  await user.seesHeading("Overview");

  await broker.api("DELETE", "/users/ann");
  await page.getByLabel("Username").waitFor();
});

test("a notice shows while the broker is unreachable, above the last figures", async (t) => {
  const { broker, page, user } = await start(t);
  await broker.api("PUT", "/queues/%2F/jobs", { durable: true });
  await user.logIn();
  await user.open("/queues/%2F/jobs");
  await user.seesFigures({ Ready: 0 });
  const notice = page.getByText("The broker cannot be reached");

  await page.context().setOffline(true);
  await notice.waitFor();
  await user.seesFigures({ Ready: 0 });
  await Promise.all([
    page.waitForEvent("requestfailed", (request) => request.url().includes("/messages")),
    user.follow("Messages"),
  ]);
  await page.context().setOffline(false);
  await notice.waitFor({ state: "detached" });
  await user.sees("No messages");
});

test("an alarm is announced until it clears", async (t) => {
  const { broker, page, user } = await start(t);
  await broker.api("PUT", "/queues/%2F/jobs", { durable: true });
  await user.logIn();
  await user.open("/queues/%2F/jobs");
  const notice = page.getByText("The disk alarm is on");

  broker.ctl("set_disk_free_limit", String(2 ** 52));
  await notice.waitFor();
  await user.click("Publish");
  await user.click("Publish", user.dialog);
  await user.sees("the broker is low on disk", user.dialog);
  broker.ctl("set_disk_free_limit", "1");
  await notice.waitFor({ state: "detached" });
});

test("the theme follows the system until one is chosen", async (t) => {
  const { page, user } = await start(t, { colorScheme: "dark" });
  const scheme = () => page.evaluate(() => getComputedStyle(document.documentElement).colorScheme);
  await user.logIn();
  assert.equal(await scheme(), "dark");
  await user.click("Light theme");
  await page.reload();
  assert.equal(await scheme(), "light");
});

test("no page is wider than a phone", async (t) => {
  const { broker, page, user } = await start(t, { viewport: { width: 375, height: 700 } });
  const name = "long".repeat(40);
  const { channel } = await broker.connect();
  await channel.assertQueue(name);
  channel.sendToQueue(name, Buffer.from(name));
  await channel.waitForConfirms();
  await user.logIn();

  const pages = {
    "/": "Open files",
    "/queues": name,
    [`/queues/%2F/${name}`]: "(default exchange)",
    [`/queues/%2F/${name}/messages`]: "Properties",
    "/exchanges": "amq.topic",
    "/topology": "1 ready",
    "/connections": "running",
    "/users/guest": "Configure",
  };
  for (const [path, text] of Object.entries(pages)) {
    await user.open(path);
    await user.sees(text);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 375, path);
  }
});
