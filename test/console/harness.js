// Starts a broker and a browser for one test, and fails it if the page logs an error or leaves its origin.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { after, before } from "node:test";
import amqp from "amqplib";
import { chromium } from "playwright-core";

const binary = process.env.LEVERET ?? join(import.meta.dirname, "../../leveret");
const patience = 60_000;

function findChromium() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const places = process.env.PATH.split(delimiter).flatMap((directory) => names.map((name) => join(directory, name)));
  return (
    process.env.CHROMIUM ?? places.find(existsSync) ?? assert.fail("install Chromium, or set CHROMIUM to its path")
  );
}

let browser;
before(async () => {
  browser = await chromium.launch({ executablePath: findChromium(), args: ["--disable-gpu", "--disable-quic"] });
});
after(() => browser?.close());

async function startBroker(t) {
  const name = `console-${randomUUID().slice(0, 8)}`;
  const flags = ["--ephemeral", "--free-ports", "--node-name", name];
  const child = spawn(binary, ["serve", ...flags], { stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  const clients = [];
  t.after(async () => {
    await Promise.allSettled(clients.map((client) => client.close()));
    child.kill();
    await exited;
  });

  let log = "";
  await new Promise((resolve, reject) => {
    createInterface(child.stderr).on("line", (line) => {
      log += `${line}\n`;
      if (line.includes("Server startup complete")) resolve();
    });
    exited.then(() => reject(new Error(`the broker exited:\n${log}`)), reject);
  });
  const port = (protocol) => Number(log.match(`protocol=${protocol} address=\\S+:(\\d+)`)[1]);
  const url = `http://127.0.0.1:${port("http")}`;

  return {
    url,
    ctl: (...words) => execFileSync(binary, ["ctl", "-n", name, ...words]),

    /** Calls the HTTP API as guest. */
    async api(method, path, body) {
      const headers = { authorization: `Basic ${btoa("guest:guest")}`, "content-type": "application/json" };
      const response = await fetch(`${url}/api${path}`, { method, headers, body: JSON.stringify(body) });
      const text = await response.text();
      assert.ok(response.ok, `${method} ${path}: ${response.status} ${text}`);
      return text && JSON.parse(text);
    },

    async connect({ username = "guest", password = "guest", vhost = "/", clientProperties } = {}) {
      const address = {
        hostname: "127.0.0.1",
        port: port("amqp"),
        username,
        password,
        vhost: encodeURIComponent(vhost),
      };
      const connection = await amqp.connect(address, { clientProperties });
      const closed = new Promise((resolve) => connection.on("close", resolve));
      connection.on("error", () => {}); // The close that follows carries the same error.
      clients.push(connection);
      return { channel: await connection.createConfirmChannel(), closed };
    },
  };
}

/** What a user does and sees, in the words on the page. */
class User {
  constructor(page, url) {
    this.page = page;
    this.url = url;
  }

  open(path) {
    return this.page.goto(`${this.url}/#${path}`);
  }

  async logIn(username = "guest", password = "guest") {
    await this.fill({ Username: username, Password: password }, this.page);
    await this.click("Log in");
    await this.page.getByRole("navigation", { name: "Main" }).waitFor();
  }

  click(name, within = this.page) {
    return within.getByRole("button", { name, exact: true }).click();
  }

  follow(name, within = this.page) {
    return within.getByRole("link", { name, exact: true }).click();
  }

  menu(name) {
    return this.follow(name, this.page.getByRole("navigation", { name: "Main" }));
  }

  card(name) {
    return this.page.getByRole("region", { name, exact: true });
  }

  get dialog() {
    return this.page.getByRole("dialog");
  }

  /** A string is typed, true ticks a box, and { choose } picks an option. */
  async fill(fields, within = this.dialog) {
    for (const [label, value] of Object.entries(fields)) {
      if (value === true) await within.getByRole("checkbox", { name: new RegExp(`^${label}`) }).check();
      else if (value.choose) await within.getByLabel(label, { exact: true }).first().selectOption(value.choose);
      else await within.getByLabel(label, { exact: true }).fill(value);
    }
  }

  /** Fills in the open dialog, submits it, and waits for it to close. */
  async submit(fields = {}) {
    await this.fill(fields);
    await this.dialog.locator("[type=submit]").click();
    await this.dialog.waitFor({ state: "detached" });
  }

  sees(text, within = this.page) {
    return within.getByText(text).filter({ visible: true }).first().waitFor();
  }

  seesHeading(name) {
    return this.page.getByRole("heading", { name, exact: true }).first().waitFor();
  }

  async seesFigures(figures) {
    for (const [name, value] of Object.entries(figures)) {
      await this.page.getByRole("group", { name, exact: true }).getByText(String(value), { exact: true }).waitFor();
    }
  }
}

export async function start(t, options) {
  const broker = await startBroker(t);
  const context = await browser.newContext(options);
  context.setDefaultTimeout(patience);
  const page = await context.newPage();

  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    // The browser logs each refusal by the API, and tests bring those about on purpose.
    if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
      faults.push(message.text());
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== broker.url) faults.push(`requested ${request.url()}`);
  });
  t.after(async () => {
    if (!t.passed) t.diagnostic(await page.locator("body").innerText());
    await context.close();
    assert.deepEqual(faults, []);
  });

  const user = new User(page, broker.url);
  await user.open("/");
  return { broker, page, user };
}

/** Resolves with the next message of a queue, which is left unacknowledged. */
export async function receive(channel, queue) {
  let consuming;
  const message = await new Promise((resolve) => {
    consuming = channel.consume(queue, resolve);
  });
  await channel.cancel((await consuming).consumerTag);
  return message;
}
