import { test } from "node:test";
import { start } from "./harness.js";

test("nodes are listed, and a quorum queue shows its replicas", async (t) => {
  const { broker, page, user } = await start(t);
  const { node } = await broker.api("GET", "/overview");
  await broker.api("PUT", "/queues/%2F/safe", { durable: true, arguments: { "x-queue-type": "quorum" } });
  await user.logIn();

  await user.menu("Nodes");
  await user.sees("running", page.getByRole("row", { name: node }));
  await user.follow(node);
  await user.seesHeading(node);

  await user.open("/queues/%2F/safe");
  await user.sees("leader", user.card("Replicas").getByRole("row", { name: node }));
});
