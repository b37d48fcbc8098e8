import static com.rabbitmq.client.MessageProperties.PERSISTENT_TEXT_PLAIN;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.RecoveryListener;
import com.rabbitmq.client.impl.recovery.AutorecoveringConnection;
import java.lang.reflect.Proxy;
import java.util.List;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** Automatic connection and topology recovery when the broker is killed and started again. */
class RecoveryTest {
  private AutorecoveringConnection connection;
  private Channel channel;

  @BeforeEach
  void connect() throws Exception {
    ConnectionFactory factory = Broker.factory();
    factory.setAutomaticRecoveryEnabled(true);
    factory.setTopologyRecoveryEnabled(true);
    factory.setNetworkRecoveryInterval(200);
    connection = (AutorecoveringConnection) factory.newConnection();
    channel = connection.createChannel();
    channel.confirmSelect();
  }

  @AfterEach
  void disconnect() throws Exception {
    connection.close();
  }

  @Test
  void transientTopologyAndItsConsumerComeBack() throws Exception {
    String exchange = Broker.freshName();
    channel.exchangeDeclare(exchange, "topic", false);
    String queue = channel.queueDeclare().getQueue();
    channel.queueBind(queue, exchange, "news.*");
    Broker.Inbox inbox = Broker.consume(channel, queue, true);
    BlockingQueue<String> newNames = new LinkedBlockingQueue<>();
    connection.addQueueRecoveryListener((oldName, newName) -> newNames.add(newName));
    send(exchange, "news.a", "before");
    assertEquals("before", inbox.next().body());

    restartBroker();

    assertNotEquals(queue, Broker.next(newNames));
    send(exchange, "other.b", "unroutable");
    send(exchange, "news.b", "after");
    assertEquals("after", inbox.next().body());
  }

  @Test
  void confirmedMessagesAndThePrefetchComeBack() throws Exception {
    String queue = Broker.freshName();
    channel.queueDeclare(queue, true, false, false, null);
    List<String> bodies = List.of("held", "second", "third");
    for (String body : bodies) {
      send("", queue, body);
    }
    channel.basicQos(1);
    Broker.Inbox inbox = Broker.consume(channel, queue, false);
    assertEquals("held", inbox.next().body());

    restartBroker();

    for (int i = 0; i < bodies.size(); i++) {
      Broker.Received got = inbox.next();
      assertEquals(bodies.get(i), got.body());
      assertTrue(i > 0 || got.envelope().isRedeliver(), "a repeat must say that it is one");
      assertEquals(bodies.size() - 1 - i, channel.queueDeclarePassive(queue).getMessageCount());
      channel.basicAck(got.tag(), false);
    }
  }

  private void send(String exchange, String key, String body) throws Exception {
    Broker.send(channel, exchange, key, PERSISTENT_TEXT_PLAIN, body);
    channel.waitForConfirmsOrDie(Broker.PATIENCE_MS);
  }

  /** Asks the Go driver for a restart, and waits until the client has recovered from it. */
  private void restartBroker() throws Exception {
    BlockingQueue<String> events = new LinkedBlockingQueue<>();
    // RecoveryListener gained a method in 4.0, so only a proxy fits every version.
    connection.addRecoveryListener(
        (RecoveryListener)
            Proxy.newProxyInstance(
                getClass().getClassLoader(),
                new Class<?>[] {RecoveryListener.class},
                (proxy, method, args) -> events.add(method.getName())));
    System.out.println("interop: restart the broker");
    String event;
    do {
      event = Broker.next(events);
    } while (!event.equals("handleRecovery"));
  }
}
