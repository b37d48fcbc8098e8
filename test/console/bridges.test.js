import assert from "node:assert/strict";
import { test } from "node:test";
import { start } from "./harness.js";

test("a shovel and an upstream are added, watched and deleted, and no password shows", async (t) => {
  const { broker, page, user } = await start(t);
  await broker.api("PUT", "/vhosts/up", {});
  await broker.api("PUT", "/policies/%2F/p", { pattern: "^amq.topic$", definition: { "federation-upstream": "u" } });
  await user.logIn();
  await user.menu("Bridges");

  await user.click("Add shovel");
  await user.submit({ Name: "<b>s</b>", "Source queue": "a", "Destination queue": "b" });
  await user.sees("running", user.card("Shovels"));
  await user.sees("<b>s</b>", user.card("Shovels"));
  await user.click("Restart", user.card("Shovels"));
  await user.submit();
  await user.click("Delete", user.card("Shovels"));
  await user.submit();
  await user.sees("No shovels");

  await user.click("Add upstream");
  await user.submit({ Name: "u", URI: "amqp://guest:s3cret@/up" });
  await user.card("Federation links").getByText("Login was refused").waitFor();
  await user.sees("amqp:///up", user.card("Upstreams"));
  assert.doesNotMatch(await page.content(), /s3cret/);
  await user.click("Restart", user.card("Federation links"));
  await user.submit();
  await user.click("Delete", user.card("Upstreams"));
  await user.submit();
  await user.sees("No links");
});
