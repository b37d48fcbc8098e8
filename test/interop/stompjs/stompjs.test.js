// @stomp/stompjs over WebSocket, as a page would use it.
'use strict';

const assert = require('node:assert/strict');
const { randomUUID } = require('node:crypto');
const { EventEmitter, on, once } = require('node:events');
const { afterEach, beforeEach, test } = require('node:test');
const { Client, Versions } = require('@stomp/stompjs');

globalThis.WebSocket = require('ws');

const amqp = new URL(process.env.AMQP_URL);
const login = {
  login: decodeURIComponent(amqp.username),
  passcode: decodeURIComponent(amqp.password),
  host: decodeURIComponent(amqp.pathname.slice(1)) || '/',
};
// On a broker that outlives the test, its queues then go away by themselves.
const mortal = { 'x-expires': '60000' };

let clients, client, queue, topic;

beforeEach(async () => {
  [clients, queue, topic] = [[], `/queue/interop-${randomUUID()}`, `/topic/interop-${randomUUID()}`];
  client = await connect();
});

afterEach(() => Promise.all(clients.map((c) => c.deactivate())));

function connect(options) {
  return new Promise((resolve, reject) => {
    const c = new Client({
      brokerURL: process.env.WEB_STOMP, connectHeaders: login, reconnectDelay: 0, ...options,
      onConnect: () => resolve(c), onStompError: reject, onWebSocketError: reject,
    });
    clients.push(c);
    c.activate();
  });
}

// Calls send with a receipt header, and waits for that receipt.
function receipted(c, send) {
  const receipt = randomUUID();
  return new Promise((resolve) => {
    c.watchForReceipt(receipt, resolve);
    send({ receipt });
  });
}

function publish(destination, body, headers) {
  return receipted(client, (receipt) => client.publish({ destination, body, headers: { ...mortal, ...headers, ...receipt } }));
}

// Subscribes, and returns a function that waits for the next message.
async function subscribe(c, destination, headers) {
  const inbox = new EventEmitter();
  const messages = on(inbox, 'message');
  await receipted(c, (receipt) => c.subscribe(destination, (m) => inbox.emit('message', m), { ...mortal, ...headers, ...receipt }));
  return async () => (await messages.next()).value[0];
}

for (const version of ['1.0', '1.1', '1.2']) {
  test(`version ${version} acknowledges`, async () => {
    const c = await connect({ stompVersions: new Versions([version]) });
    assert.equal(c.connectedVersion, version);
    await publish(queue, 'one', { persistent: 'true' });
    await publish(queue, 'two');
    const next = await subscribe(c, queue, { ack: 'client', 'prefetch-count': '1' });
    const first = await next();
    first.ack();
    assert.deepEqual([first.body, first.headers.persistent, (await next()).body], ['one', 'true', 'two']);
  });
}

test('a topic reaches every subscriber', async () => {
  const inboxes = [await subscribe(client, `${topic}.*`), await subscribe(await connect(), `${topic}.#`)];
  await publish(`${topic}.news`, 'grüße 🐇', { note: 'a:b\nc' });
  for (const next of inboxes) {
    const { body, headers } = await next();
    assert.deepEqual([body, headers.note, headers.destination], ['grüße 🐇', 'a:b\nc', `${topic}.news`]);
  }
});

test('a large frame may come in pieces, and as binary', async () => {
  const next = await subscribe(client, topic);
  const body = 'x'.repeat(300_000);
  (await connect({ splitLargeFrames: true })).publish({ destination: topic, body });
  assert.equal((await next()).body, body);
  client.publish({ destination: topic, binaryBody: Uint8Array.of(1, 0, 2) });
  assert.deepEqual([...(await next()).binaryBody], [1, 0, 2]);
});

test('nack redelivers', async () => {
  await publish(queue, 'again');
  const next = await subscribe(client, queue, { ack: 'client-individual' });
  (await next()).nack();
  const { body, headers } = await next();
  assert.deepEqual([body, headers.redelivered], ['again', 'true']);
});

test('only a committed transaction is delivered', async () => {
  const next = await subscribe(client, topic);
  for (const end of ['abort', 'commit']) {
    const transaction = client.begin();
    client.publish({ destination: topic, body: end, headers: { transaction: transaction.id } });
    transaction[end]();
  }
  assert.equal((await next()).body, 'commit');
});

test('a reply comes through a temporary queue', async () => {
  const worker = await connect();
  const next = await subscribe(worker, queue);
  const reply = new Promise((resolve) => { client.onUnhandledMessage = resolve; });
  await publish(queue, 'ping', { 'reply-to': '/temp-queue/replies' });
  worker.publish({ destination: (await next()).headers['reply-to'], body: 'pong' });
  assert.equal((await reply).body, 'pong');
});

test('heart-beats arrive', async () => {
  const beats = new EventEmitter();
  const c = await connect({
    heartbeatIncoming: 1000, heartbeatOutgoing: 1000, heartbeatToleranceMultiplier: 30, onHeartbeatReceived: () => beats.emit('beat'),
  });
  for (let i = 0; i < 3; i++) await once(beats, 'beat');
  await receipted(c, (headers) => c.publish({ destination: topic, body: 'still here', headers }));
});

test('a wrong password is refused', () =>
  assert.rejects(connect({ connectHeaders: { ...login, passcode: 'wrong' } }), (frame) => frame.headers.message === 'Bad CONNECT'));
