// amqplib with its default settings. AMQPLIB names the installed copy to use.
'use strict';

const assert = require('node:assert/strict');
const { randomBytes, randomUUID } = require('node:crypto');
const { EventEmitter, on, once } = require('node:events');
const { afterEach, beforeEach, test } = require('node:test');
const amqp = require(process.env.AMQPLIB);

let connection, channel;

beforeEach(async () => {
  connection = await amqp.connect(process.env.AMQP_URL);
  channel = await connection.createConfirmChannel();
});

afterEach(() => connection.close());

async function privateQueue() {
  return (await channel.assertQueue('', { exclusive: true, durable: false })).queue;
}

// Starts a consumer and returns a function that waits for its next message.
async function consume(queue, options) {
  const inbox = new EventEmitter();
  const messages = on(inbox, 'message', { signal: AbortSignal.timeout(30_000) });
  await channel.consume(queue, (message) => inbox.emit('message', message), options);
  return async () => (await messages.next()).value[0];
}

test('the broker agrees to the default frame_max', () => {
  assert.equal(connection.connection.frameMax, Number(process.env.FRAME_MAX));
});

test('a body of many frames is cut to the size of each reader', async () => {
  const url = new URL(process.env.AMQP_URL);
  url.searchParams.set('frameMax', '65536');
  const other = await amqp.connect(url.href);
  try {
    const otherChannel = await other.createConfirmChannel();
    const { queue } = await channel.assertQueue(`interop-${randomUUID()}`, { expires: 60_000 });
    for (const [writer, reader] of [[channel, otherChannel], [otherChannel, channel]]) {
      const body = randomBytes(1_000_000);
      writer.sendToQueue(queue, body, { persistent: true });
      await writer.waitForConfirms();
      assert.ok(body.equals((await reader.get(queue, { noAck: true })).content));
    }
  } finally {
    await other.close();
  }
});

test('properties and headers pass through a topic exchange', async () => {
  const queue = await privateQueue();
  await channel.bindQueue(queue, 'amq.topic', `${queue}.*`);
  const headers = { text: 'é', big: 2 ** 40, real: 1.5, none: null, bytes: Buffer.of(0, 255), list: [1, { a: true }] };
  const properties = { contentType: 'text/plain', messageId: 'm1', timestamp: 1_700_000_000, headers };
  channel.publish('amq.topic', `${queue}.too.long`, Buffer.from('stray'));
  channel.publish('amq.topic', `${queue}.fits`, Buffer.from('wanted'), properties);
  const message = await (await consume(queue, { noAck: true }))();
  assert.equal(message.content.toString(), 'wanted');
  for (const [name, value] of Object.entries(properties)) {
    assert.deepEqual(message.properties[name], value);
  }
});

test('a nacked message comes back ahead of the rest', async () => {
  const queue = await privateQueue();
  await channel.prefetch(1);
  for (const body of ['a', 'b']) channel.sendToQueue(queue, Buffer.from(body));
  await channel.waitForConfirms();
  const next = await consume(queue);
  channel.nack(await next());
  for (const want of [['a', true], ['b', false]]) {
    const message = await next();
    assert.deepEqual([message.content.toString(), message.fields.redelivered], want);
    channel.ack(message);
  }
});

test('an unroutable mandatory message is returned', async () => {
  channel.sendToQueue(randomUUID(), Buffer.from('lost'), { mandatory: true });
  const [message] = await once(channel, 'return');
  assert.deepEqual([message.fields.replyCode, message.content.toString()], [312, 'lost']);
});

test('deleting a queue cancels its consumer', async () => {
  const queue = await privateQueue();
  const next = await consume(queue);
  await channel.deleteQueue(queue);
  assert.equal(await next(), null);
});

test('a missing queue closes only the channel', async () => {
  const doomed = await connection.createChannel();
  const closed = once(doomed, 'error');
  await assert.rejects(doomed.checkQueue(randomUUID()), /NOT_FOUND - no queue/);
  assert.equal((await closed)[0].code, 404);
  assert.match(await privateQueue(), /^amq\.gen-/);
});
