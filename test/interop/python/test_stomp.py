"""STOMP 1.0 to 1.2, through stomp.py."""

import os
import queue
import threading
import unittest
import uuid

import pika
import stomp

PATIENCE = 30
HOST, PORT = os.environ["STOMP"].rsplit(":", 1)
AMQP = pika.URLParameters(os.environ["AMQP_URL"])
LOGIN = (AMQP.credentials.username, AMQP.credentials.password)
# On a broker that outlives the test, its queues then go away by themselves.
MORTAL = {"x-expires": "60000"}


def fresh_name():
    return f"interop-{uuid.uuid4()}"


class Client(stomp.ConnectionListener):
    """A connection whose frames a test takes one at a time."""

    def __init__(self, kind, **options):
        self.messages, self.receipts, self.errors = queue.Queue(), queue.Queue(), queue.Queue()
        self.beats, self.closed = threading.Semaphore(0), threading.Event()
        self.on_message, self.on_receipt, self.on_error = self.messages.put, self.receipts.put, self.errors.put
        self.on_heartbeat, self.on_disconnected = self.beats.release, self.closed.set
        if kind is not stomp.Connection10:
            options["vhost"] = AMQP.virtual_host
        self.stomp = kind([(HOST, int(PORT))], auto_decode=False, **options)
        self.stomp.set_listener("", self)

    def do(self, command, *args, headers=None, **options):
        """Sends a frame and waits for its receipt."""
        receipt = fresh_name()
        getattr(self.stomp, command)(*args, headers={**(headers or {}), "receipt": receipt}, **options)
        got = self.receipts.get(timeout=PATIENCE).headers["receipt-id"]
        if got != receipt:
            raise AssertionError(f"got the receipt {got}, want {receipt}")

    def next(self):
        return self.messages.get(timeout=PATIENCE)

    def error(self):
        return self.errors.get(timeout=PATIENCE)

    def close(self):
        if self.stomp.is_connected():
            self.stomp.disconnect(receipt="bye")
            if not self.closed.wait(PATIENCE):
                raise TimeoutError("the connection stays open")


class Case(unittest.TestCase):
    kind = stomp.Connection12

    def setUp(self):
        self.name = fresh_name()
        self.queue, self.topic = f"/queue/{self.name}", f"/topic/{self.name}"
        self.client = self.connect()

    def connect(self, **options):
        client = Client(self.kind, **options)
        self.addCleanup(client.close)
        client.stomp.connect(*LOGIN, wait=True, headers={"host": AMQP.virtual_host})
        return client

    def fill(self, *bodies):
        for body in bodies:
            self.client.do("send", self.queue, body, headers=MORTAL)

    def subscribe(self, client, **headers):
        client.do("subscribe", self.queue, "s", headers={**MORTAL, **headers}, ack=headers.get("ack", "auto"))

    def expect(self, client, *bodies):
        got = [client.next() for _ in bodies]
        self.assertEqual([m.body.decode() for m in got], list(bodies))
        return got

    def expect_left(self, *bodies):
        """Closes the client, and checks all that its queue then holds."""
        self.client.close()
        self.client = self.connect()
        self.subscribe(self.client)
        self.expect(self.client, *bodies)
        self.fill("the end")
        self.expect(self.client, "the end")


class EveryVersion:
    def test_queue_keeps_order_and_headers(self):
        self.client.do("send", self.queue, "first", content_type="text/plain", headers={**MORTAL, "persistent": "true", "colour": "red"})
        self.fill("second")
        self.subscribe(self.client)
        headers = self.expect(self.client, "first", "second")[0].headers
        want = {"destination": self.queue, "subscription": "s", "content-type": "text/plain", "persistent": "true", "colour": "red"}
        self.assertEqual({name: headers.get(name) for name in want}, want)

    def test_client_ack_is_cumulative(self):
        self.fill("1", "2", "3")
        self.subscribe(self.client, ack="client")
        self.ack(self.expect(self.client, "1", "2", "3")[1])
        self.expect_left("3")

    def test_transactions(self):
        self.fill("plain")
        for end, body in (("abort", "dropped"), ("commit", "kept")):
            transaction = self.client.stomp.begin()
            self.client.stomp.send(self.queue, body, headers=MORTAL, transaction=transaction)
            self.client.do(end, transaction)
        self.expect_left("plain", "kept")


class Version10(EveryVersion, Case):
    kind = stomp.Connection10

    def ack(self, message):
        self.client.stomp.ack(message.headers["message-id"])


class Version11(EveryVersion, Case):
    kind = stomp.Connection11

    def ack(self, message):
        self.client.stomp.ack(message.headers["message-id"], "s")


class Version12(EveryVersion, Case):
    def ack(self, message, **options):
        self.client.stomp.ack(message.headers["ack"], **options)

    def test_binary_body_and_escaped_header(self):
        body, note = bytes(range(256)) * 8192, "a:b\nc\\d é"
        self.subscribe(self.client)
        self.client.stomp.send(self.queue, body, headers={**MORTAL, "note": note})
        message = self.client.next()
        self.assertEqual((message.body, message.headers["note"]), (body, note))

    def test_individual_ack_in_a_transaction(self):
        self.fill("1", "2", "3")
        self.subscribe(self.client, ack="client-individual")
        held = self.expect(self.client, "1", "2", "3")
        for end, message in (("abort", held[0]), ("commit", held[1])):
            transaction = self.client.stomp.begin()
            self.ack(message, transaction=transaction)
            self.client.do(end, transaction)
        self.expect_left("1", "3")

    def test_nack_under_prefetch(self):
        self.fill("1", "2")
        self.subscribe(self.client, **{"ack": "client", "prefetch-count": "1"})
        self.client.stomp.nack(self.expect(self.client, "1")[0].headers["ack"])
        again = self.expect(self.client, "1")[0]
        self.assertEqual(again.headers["redelivered"], "true")
        self.client.stomp.nack(again.headers["ack"], requeue="false")
        self.expect(self.client, "2")
        self.expect_left("2")

    def test_topic_wildcards_and_exchange(self):
        other = self.connect()
        self.client.do("subscribe", f"{self.topic}.*", "one")
        other.do("subscribe", f"/exchange/amq.topic/{self.name}.#", "any")
        self.client.do("send", f"{self.topic}.a.b", "deep")
        self.client.do("send", f"/exchange/amq.topic/{self.name}.a", "near")
        self.assertEqual(self.expect(self.client, "near")[0].headers["destination"], f"{self.topic}.a")
        self.expect(other, "deep", "near")

    def test_durable_subscription(self):
        durable = {**MORTAL, "durable": "true", "auto-delete": "false"}
        away = self.connect()
        away.do("subscribe", self.topic, "d", headers=durable)
        away.close()
        self.client.do("send", self.topic, "missed")
        self.client.do("subscribe", self.topic, "d", headers=durable)
        self.expect(self.client, "missed")
        self.client.do("unsubscribe", "d", headers=durable)
        self.client.do("send", self.topic, "unwanted")
        self.client.do("subscribe", self.topic, "d", headers=durable)
        self.client.do("send", self.topic, "wanted")
        self.expect(self.client, "wanted")

    def test_request_to_an_amqp_worker(self):
        with pika.BlockingConnection(AMQP) as connection:
            channel = connection.channel()
            channel.queue_declare(self.name, exclusive=True)
            self.client.do("send", f"/amq/queue/{self.name}", "ping", headers={"reply-to": "/temp-queue/r", "correlation-id": "7"})
            _, request, body = next(channel.consume(self.name, auto_ack=True, inactivity_timeout=PATIENCE))
            channel.basic_publish("", request.reply_to, body.upper(), pika.BasicProperties(correlation_id=request.correlation_id))
        headers = self.expect(self.client, "PING")[0].headers
        self.assertEqual((headers["subscription"], headers["correlation-id"]), ("/temp-queue/r", "7"))

    def test_errors(self):
        self.client.stomp.send("/nowhere/x", "")
        self.assertEqual(self.client.error().headers["message"], "Unknown destination")
        self.client.stomp.subscribe(f"/amq/queue/{self.name}", "s")
        self.assertIn(b"NOT_FOUND - no queue", self.client.error().body)
        self.assertTrue(self.client.closed.wait(PATIENCE))

    def test_wrong_password(self):
        client = Client(self.kind)
        client.stomp.connect(LOGIN[0], "wrong")
        self.assertEqual(client.error().headers["message"], "Bad CONNECT")
        client.stomp.transport.disconnect_socket()

    def test_heartbeats(self):
        client = self.connect(heartbeats=(1000, 1000), heart_beat_receive_scale=PATIENCE)
        for _ in range(3):
            self.assertTrue(client.beats.acquire(timeout=PATIENCE))
        client.do("send", self.topic, "still here")
