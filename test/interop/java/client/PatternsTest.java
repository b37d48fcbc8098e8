import static com.rabbitmq.client.MessageProperties.PERSISTENT_TEXT_PLAIN;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConfirmListener;
import com.rabbitmq.client.Connection;
import java.util.List;
import java.util.NavigableSet;
import java.util.TreeSet;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** The usual messaging patterns, through the Java client. */
class PatternsTest {
  private Connection connection;
  private Channel channel;

  @BeforeEach
  void connect() throws Exception {
    connection = Broker.factory().newConnection();
    channel = connection.createChannel();
  }

  @AfterEach
  void disconnect() throws Exception {
    connection.close();
  }

  @Test
  void simple() throws Exception {
    String queue = channel.queueDeclare(Broker.freshName(), false, false, true, null).getQueue();
    Broker.send(channel, "", queue, null, "héllo");
    Broker.Received got = Broker.consume(channel, queue, true).next();
    assertEquals("héllo", got.body());
    assertEquals(queue, got.envelope().getRoutingKey());
    assertFalse(got.envelope().isRedeliver());
  }

  @Test
  void workQueueTakesTurnsAndOutlivesAWorker() throws Exception {
    String queue = durableQueue();
    Connection doomed = Broker.factory().newConnection();
    Broker.Inbox first = Broker.consume(doomed.createChannel(), queue, false);
    Broker.Inbox second = Broker.consume(channel, queue, false);
    publish(queue, numbers(4));
    assertEquals(List.of("0", "2"), first.bodies(2));
    assertEquals(List.of("1", "3"), second.bodies(2));

    doomed.close();
    for (String body : List.of("0", "2")) {
      Broker.Received again = second.next();
      assertEquals(body, again.body());
      assertTrue(again.envelope().isRedeliver());
    }
  }

  @Test
  void fairDispatchPassesOverABusyWorker() throws Exception {
    String queue = durableQueue();
    Channel busy = connection.createChannel();
    busy.basicQos(1);
    Broker.Inbox stuck = Broker.consume(busy, queue, false);
    publish(queue, numbers(6));
    assertEquals("0", stuck.next().body());

    channel.basicQos(1);
    Broker.Inbox free = Broker.consume(channel, queue, false);
    for (String body : numbers(6).subList(1, 6)) {
      Broker.Received task = free.next();
      assertEquals(body, task.body());
      channel.basicAck(task.tag(), false);
    }
  }

  @Test
  void fanout() throws Exception {
    String exchange = exchange("fanout");
    List<Broker.Inbox> inboxes = List.of(subscribe(exchange, ""), subscribe(exchange, "ignored"));
    publishKeys(exchange, "a", "b");
    for (Broker.Inbox inbox : inboxes) {
      assertEquals(List.of("a", "b"), inbox.bodies(2));
    }
  }

  // In routing and topic the last key reaches every queue, so a stray message would precede it.
  @Test
  void routing() throws Exception {
    String exchange = exchange("direct");
    Broker.Inbox pager = subscribe(exchange, "error");
    Broker.Inbox log = subscribe(exchange, "info", "error");
    publishKeys(exchange, "debug", "info", "error");
    assertEquals(List.of("error"), pager.bodies(1));
    assertEquals(List.of("info", "error"), log.bodies(2));
  }

  @Test
  void topic() throws Exception {
    String exchange = exchange("topic");
    Broker.Inbox paid = subscribe(exchange, "*.paid");
    Broker.Inbox either = subscribe(exchange, "eu.#", "#.paid");
    publishKeys(exchange, "eu", "us.sent", "us.ny.paid", "eu.paid", "us.paid");
    assertEquals(List.of("eu.paid", "us.paid"), paid.bodies(2));
    assertEquals(List.of("eu", "us.ny.paid", "eu.paid", "us.paid"), either.bodies(4));
  }

  @Test
  void rpcOverACallbackQueue() throws Exception {
    call(channel.queueDeclare().getQueue());
  }

  @Test
  void rpcOverDirectReplyTo() throws Exception {
    call("amq.rabbitmq.reply-to");
  }

  private void call(String replyTo) throws Exception {
    Channel server = connection.createChannel();
    String queue = server.queueDeclare().getQueue();
    Broker.Inbox requests = Broker.consume(server, queue, true);
    Broker.Inbox replies = Broker.consume(channel, replyTo, true);
    BasicProperties props = new BasicProperties.Builder().replyTo(replyTo).correlationId("7").build();
    Broker.send(channel, "", queue, props, "ping");

    Broker.Received request = requests.next();
    BasicProperties answer =
        new BasicProperties.Builder().correlationId(request.props().getCorrelationId()).build();
    Broker.send(server, "", request.props().getReplyTo(), answer, request.body().toUpperCase());

    Broker.Received reply = replies.next();
    assertEquals("PING", reply.body());
    assertEquals("7", reply.props().getCorrelationId());
  }

  @Test
  void confirmsOneByOne() throws Exception {
    confirmInBatches(20, 1);
  }

  @Test
  void confirmsInBatches() throws Exception {
    confirmInBatches(1000, 100);
  }

  private void confirmInBatches(int total, int batch) throws Exception {
    String queue = durableQueue();
    List<String> bodies = numbers(total);
    channel.confirmSelect();
    for (int sent = batch; sent <= total; sent += batch) {
      publish(queue, bodies.subList(sent - batch, sent));
      channel.waitForConfirmsOrDie(Broker.PATIENCE_MS);
      assertEquals(sent, channel.queueDeclarePassive(queue).getMessageCount());
    }
    assertEquals(bodies, Broker.consume(channel, queue, true).bodies(total));
  }

  private record Outcome(long tag, boolean multiple, boolean ack) {}

  @Test
  void confirmsAsynchronously() throws Exception {
    String queue = durableQueue();
    BlockingQueue<Outcome> outcomes = new LinkedBlockingQueue<>();
    channel.confirmSelect();
    channel.addConfirmListener(
        new ConfirmListener() {
          @Override
          public void handleAck(long tag, boolean multiple) {
            outcomes.add(new Outcome(tag, multiple, true));
          }

          @Override
          public void handleNack(long tag, boolean multiple) {
            outcomes.add(new Outcome(tag, multiple, false));
          }
        });
    List<String> bodies = numbers(2000);
    NavigableSet<Long> pending = new TreeSet<>();
    for (String body : bodies) {
      pending.add(channel.getNextPublishSeqNo());
      Broker.send(channel, "", queue, PERSISTENT_TEXT_PLAIN, body);
    }
    while (!pending.isEmpty()) {
      Outcome outcome = Broker.next(outcomes);
      assertTrue(outcome.ack(), outcome + " is a nack");
      assertTrue(pending.remove(outcome.tag()), outcome + " was not pending");
      if (outcome.multiple()) {
        pending.headSet(outcome.tag()).clear();
      }
    }
    assertEquals(bodies, Broker.consume(channel, queue, true).bodies(bodies.size()));
  }

  private String durableQueue() throws Exception {
    return channel.queueDeclare(Broker.freshName(), true, false, false, Broker.EXPIRING).getQueue();
  }

  private String exchange(String type) throws Exception {
    String name = Broker.freshName();
    channel.exchangeDeclare(name, type, false, true, null);
    return name;
  }

  private Broker.Inbox subscribe(String exchange, String... keys) throws Exception {
    String queue = channel.queueDeclare().getQueue();
    for (String key : keys) {
      channel.queueBind(queue, exchange, key);
    }
    return Broker.consume(channel, queue, true);
  }

  private void publish(String queue, List<String> bodies) throws Exception {
    for (String body : bodies) {
      Broker.send(channel, "", queue, PERSISTENT_TEXT_PLAIN, body);
    }
  }

  /** Publishes one message for each key, with the key as its body. */
  private void publishKeys(String exchange, String... keys) throws Exception {
    for (String key : keys) {
      Broker.send(channel, exchange, key, null, key);
    }
  }

  private static List<String> numbers(int count) {
    return IntStream.range(0, count).mapToObj(Integer::toString).toList();
  }
}
