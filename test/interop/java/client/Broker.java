import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertNotNull;

import com.rabbitmq.client.AMQP.BasicProperties;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.Envelope;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** Helpers that keep to the API of amqp-client 3.6.5, so that every version compiles them. */
final class Broker {
  static final long PATIENCE_MS = 30_000;

  /** Lets the broker clear away a queue that has to outlive its connection. */
  static final Map<String, Object> EXPIRING = Map.of("x-expires", 120_000);

  private Broker() {}

  static ConnectionFactory factory() throws Exception {
    ConnectionFactory factory = new ConnectionFactory();
    factory.setUri(System.getenv("AMQP_URL"));
    return factory;
  }

  static String freshName() {
    return "interop-" + UUID.randomUUID();
  }

  static void send(Channel channel, String exchange, String key, BasicProperties props, String body)
      throws IOException {
    channel.basicPublish(exchange, key, props, body.getBytes(UTF_8));
  }

  static <T> T next(BlockingQueue<T> events) throws InterruptedException {
    T event = events.poll(PATIENCE_MS, TimeUnit.MILLISECONDS);
    assertNotNull(event, "nothing arrived in time");
    return event;
  }

  static Inbox consume(Channel channel, String queue, boolean autoAck) throws IOException {
    Inbox inbox = new Inbox(channel);
    channel.basicConsume(queue, autoAck, inbox);
    return inbox;
  }

  record Received(Envelope envelope, BasicProperties props, String body) {
    long tag() {
      return envelope.getDeliveryTag();
    }
  }

  static final class Inbox extends DefaultConsumer {
    private final BlockingQueue<Received> received = new LinkedBlockingQueue<>();

    Inbox(Channel channel) {
      super(channel);
    }

    @Override
    public void handleDelivery(String tag, Envelope envelope, BasicProperties props, byte[] body) {
      received.add(new Received(envelope, props, new String(body, UTF_8)));
    }

    Received next() throws InterruptedException {
      return Broker.next(received);
    }

    List<String> bodies(int count) throws InterruptedException {
      List<String> bodies = new ArrayList<>();
      while (bodies.size() < count) {
        bodies.add(next().body());
      }
      return bodies;
    }
  }
}
