import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;

import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.TimeUnit;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Timeout;

/** What the JMS tests share. The broker is at $JMS_URL, such as tcp://localhost:61616. */
@Timeout(value = 90, threadMode = Timeout.ThreadMode.SEPARATE_THREAD)
abstract class Jms {
  static final String URL = System.getenv("JMS_URL");
  static final long PATIENCE = 30_000;

  final String name = "interop." + UUID.randomUUID();
  final Queue queue = new org.apache.activemq.command.ActiveMQQueue(name);
  final Topic topic = new org.apache.activemq.command.ActiveMQTopic(name);
  private final List<Connection> connections = Collections.synchronizedList(new ArrayList<>());

  /** Uses failover, as the client does by default. */
  static ActiveMQConnectionFactory factory(String options) {
    ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory("failover:(" + URL + ")?" + options);
    factory.getRedeliveryPolicy().setInitialRedeliveryDelay(0);
    factory.getRedeliveryPolicy().setRedeliveryDelay(0);
    return factory;
  }

  Connection connect(ActiveMQConnectionFactory factory, String clientId) throws JMSException {
    Connection connection = factory.createConnection();
    connections.add(connection);
    if (clientId != null) {
      connection.setClientID(clientId);
    }
    connection.start();
    return connection;
  }

  Connection connect(String options) throws JMSException {
    return connect(factory(options), null);
  }

  Session session(int mode, String options) throws JMSException {
    return connect(options).createSession(mode == Session.SESSION_TRANSACTED, mode);
  }

  Session session() throws JMSException {
    return session(Session.AUTO_ACKNOWLEDGE, "");
  }

  @AfterEach
  void closeConnections() throws JMSException {
    for (Connection connection : connections) {
      connection.close();
    }
  }

  static void send(Session session, Destination to, String... texts) throws JMSException {
    MessageProducer producer = session.createProducer(to);
    for (String text : texts) {
      producer.send(session.createTextMessage(text));
    }
    producer.close();
  }

  static Message next(MessageConsumer consumer) throws JMSException {
    Message message = consumer.receive(PATIENCE);
    assertNotNull(message, "no message came");
    return message;
  }

  static <T> T next(BlockingQueue<T> items) throws InterruptedException {
    T item = items.poll(PATIENCE, TimeUnit.MILLISECONDS);
    assertNotNull(item, "nothing came");
    return item;
  }

  static String text(Message message) throws JMSException {
    return ((TextMessage) message).getText();
  }

  /** Receives these texts, and returns the last message. */
  static Message expect(MessageConsumer consumer, String... texts) throws JMSException {
    Message message = null;
    for (String text : texts) {
      message = next(consumer);
      assertEquals(text, text(message));
    }
    return message;
  }

  /** Checks that a queue holds these texts and no more, without waiting for nothing to come. */
  void expectLeft(Destination in, String... texts) throws JMSException {
    Session session = session();
    send(session, in, "the end");
    MessageConsumer consumer = session.createConsumer(in);
    expect(consumer, texts);
    expect(consumer, "the end");
    session.close();
  }

  /** Returns once the broker has acted on all that the session's connection has sent. */
  static void roundTrip(Session session) throws JMSException {
    session.createTemporaryTopic().delete();
  }

  static String[] numbers(int count) {
    String[] texts = new String[count];
    java.util.Arrays.setAll(texts, Integer::toString);
    return texts;
  }
}
