"""The usual messaging patterns, through pika."""

import os
import time
import unittest
import uuid

import pika

PATIENCE = 30
PARAMETERS = pika.URLParameters(os.environ["AMQP_URL"])
PERSISTENT = pika.BasicProperties(delivery_mode=pika.DeliveryMode.Persistent)


def fresh_name():
    return f"interop-{uuid.uuid4()}"


def numbers(count):
    return [str(i) for i in range(count)]


class Inbox:
    """A consumer whose deliveries a test takes one at a time."""

    def __init__(self, channel, queue, auto_ack):
        self.connection = channel.connection
        self.received = []
        channel.basic_consume(queue, self.on_message, auto_ack=auto_ack)

    def on_message(self, _channel, method, properties, body):
        self.received.append((method, properties, body.decode()))

    def next(self):
        deadline = time.monotonic() + PATIENCE
        while not self.received:
            if time.monotonic() > deadline:
                raise TimeoutError("nothing arrived in time")
            self.connection.process_data_events(time_limit=1)
        return self.received.pop(0)

    def bodies(self, count):
        return [self.next()[2] for _ in range(count)]


class Patterns(unittest.TestCase):
    def setUp(self):
        self.connection = pika.BlockingConnection(PARAMETERS)
        self.addCleanup(self.connection.close)
        self.channel = self.connection.channel()

    def durable_queue(self):
        queue = fresh_name()
        self.channel.queue_declare(queue, durable=True)
        self.addCleanup(self.channel.queue_delete, queue)
        return queue

    def private_queue(self):
        return self.channel.queue_declare("", exclusive=True).method.queue

    def depth(self, queue):
        return self.channel.queue_declare(queue, passive=True).method.message_count

    def exchange(self, kind):
        exchange = fresh_name()
        self.channel.exchange_declare(exchange, kind, auto_delete=True)
        return exchange

    def subscribe(self, exchange, *keys):
        queue = self.private_queue()
        for key in keys:
            self.channel.queue_bind(queue, exchange, key)
        return Inbox(self.channel, queue, auto_ack=True)

    def publish(self, queue, bodies):
        for body in bodies:
            self.channel.basic_publish("", queue, body, PERSISTENT)

    def publish_keys(self, exchange, *keys):
        for key in keys:
            self.channel.basic_publish(exchange, key, key)

    def test_simple(self):
        queue = fresh_name()
        self.channel.queue_declare(queue, auto_delete=True)
        headers = {"n": 2**40, "yes": True, "none": None, "nested": {"list": [1, "two"]}}
        self.channel.basic_publish("", queue, "héllo", pika.BasicProperties(headers=headers))
        method, properties, body = Inbox(self.channel, queue, auto_ack=True).next()
        self.assertEqual((body, method.routing_key, method.redelivered), ("héllo", queue, False))
        self.assertEqual(properties.headers, headers)

    def test_work_queue_takes_turns_and_outlives_a_worker(self):
        queue = self.durable_queue()
        with pika.BlockingConnection(PARAMETERS) as doomed:
            first = Inbox(doomed.channel(), queue, auto_ack=False)
            second = Inbox(self.channel, queue, auto_ack=False)
            self.publish(queue, numbers(4))
            self.assertEqual(first.bodies(2), ["0", "2"])
            self.assertEqual(second.bodies(2), ["1", "3"])
        for want in ["0", "2"]:
            method, _, body = second.next()
            self.assertEqual((body, method.redelivered), (want, True))

    def test_fair_dispatch_passes_over_a_busy_worker(self):
        queue = self.durable_queue()
        busy = self.connection.channel()
        busy.basic_qos(prefetch_count=1)
        stuck = Inbox(busy, queue, auto_ack=False)
        self.publish(queue, numbers(6))
        self.assertEqual(stuck.bodies(1), ["0"])

        self.channel.basic_qos(prefetch_count=1)
        free = Inbox(self.channel, queue, auto_ack=False)
        for want in numbers(6)[1:]:
            method, _, body = free.next()
            self.assertEqual(body, want)
            self.channel.basic_ack(method.delivery_tag)

    def test_fanout(self):
        exchange = self.exchange("fanout")
        inboxes = [self.subscribe(exchange, ""), self.subscribe(exchange, "ignored")]
        self.publish_keys(exchange, "a", "b")
        for inbox in inboxes:
            self.assertEqual(inbox.bodies(2), ["a", "b"])

    # In routing and topic the last key reaches every queue, so a stray message would precede it.
    def test_routing(self):
        exchange = self.exchange("direct")
        pager = self.subscribe(exchange, "error")
        log = self.subscribe(exchange, "info", "error")
        self.publish_keys(exchange, "debug", "info", "error")
        self.assertEqual(pager.bodies(1), ["error"])
        self.assertEqual(log.bodies(2), ["info", "error"])

    def test_topic(self):
        exchange = self.exchange("topic")
        paid = self.subscribe(exchange, "*.paid")
        either = self.subscribe(exchange, "eu.#", "#.paid")
        self.publish_keys(exchange, "eu", "us.sent", "us.ny.paid", "eu.paid", "us.paid")
        self.assertEqual(paid.bodies(2), ["eu.paid", "us.paid"])
        self.assertEqual(either.bodies(4), ["eu", "us.ny.paid", "eu.paid", "us.paid"])

    def test_rpc_over_a_callback_queue(self):
        self.call(self.private_queue())

    def test_rpc_over_direct_reply_to(self):
        self.call("amq.rabbitmq.reply-to")

    def call(self, reply_to):
        queue = self.private_queue()
        server = self.connection.channel()
        requests = Inbox(server, queue, auto_ack=True)
        replies = Inbox(self.channel, reply_to, auto_ack=True)
        self.channel.basic_publish("", queue, "ping", pika.BasicProperties(reply_to=reply_to, correlation_id="7"))

        _, request, body = requests.next()
        answer = pika.BasicProperties(correlation_id=request.correlation_id)
        server.basic_publish("", request.reply_to, body.upper(), answer)

        _, reply, body = replies.next()
        self.assertEqual((body, reply.correlation_id), ("PING", "7"))

    def test_confirms_one_by_one(self):
        queue = self.durable_queue()
        self.channel.confirm_delivery()
        for sent, body in enumerate(numbers(20), start=1):
            self.publish(queue, [body])
            self.assertEqual(self.depth(queue), sent)
        with self.assertRaises(pika.exceptions.UnroutableError):
            self.channel.basic_publish("", fresh_name(), "lost", mandatory=True)

    def test_confirms_in_batches(self):
        self.confirm_in_batches(total=1000, batch=100)

    def test_confirms_asynchronously(self):
        self.confirm_in_batches(total=2000, batch=2000)

    def confirm_in_batches(self, total, batch):
        queue = self.durable_queue()
        publisher = BatchPublisher(queue, numbers(total), batch)
        publisher.connection.ioloop.start()
        self.assertEqual(publisher.outcomes, [(tag, "Basic.Ack") for tag in range(1, total + 1)])
        self.assertEqual(Inbox(self.channel, queue, auto_ack=True).bodies(total), numbers(total))


class BatchPublisher:
    """Sends a batch whenever none is pending. pika's blocking channel waits for every confirm."""

    def __init__(self, queue, bodies, batch):
        self.queue, self.bodies, self.batch = queue, bodies, batch
        self.sent, self.pending, self.outcomes = 0, set(), []
        self.channel = None
        self.connection = pika.SelectConnection(
            PARAMETERS,
            on_open_callback=lambda connection: connection.channel(on_open_callback=self.on_channel),
            on_close_callback=lambda connection, _reason: connection.ioloop.stop(),
        )
        self.connection.ioloop.call_later(PATIENCE, self.connection.close)

    def on_channel(self, channel):
        self.channel = channel
        channel.confirm_delivery(self.on_confirm, callback=lambda _ok: self.send_batch())

    def send_batch(self):
        for body in self.bodies[self.sent : self.sent + self.batch]:
            self.channel.basic_publish("", self.queue, body, PERSISTENT)
            self.sent += 1
            self.pending.add(self.sent)

    def on_confirm(self, frame):
        method = frame.method
        tags = {method.delivery_tag}
        if method.multiple:
            tags |= {tag for tag in self.pending if tag < method.delivery_tag}
        self.pending -= tags
        self.outcomes = sorted(self.outcomes + [(tag, method.NAME) for tag in tags])
        if not self.pending:
            self.send_batch()
        if not self.pending:
            self.connection.close()
