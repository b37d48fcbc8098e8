import static org.junit.jupiter.api.Assertions.*;

import java.util.ArrayList;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Random;
import java.util.Set;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class MessageTest extends Jms {
  static final String AWKWARD = "nul \0, é, € and 🐇";

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void everyBodyType(boolean compressed) throws Exception {
    ActiveMQConnectionFactory factory = factory("jms.useCompression=" + compressed);
    factory.setTrustedPackages(List.of("java.lang", "java.util"));
    Session session = connect(factory, null).createSession(false, Session.AUTO_ACKNOWLEDGE);
    MessageProducer producer = session.createProducer(queue);
    MessageConsumer consumer = session.createConsumer(queue);

    for (String text : new String[] {AWKWARD, "", null, "long ".repeat(700_000)}) {
      producer.send(session.createTextMessage(text));
      assertEquals(text, text(next(consumer)));
    }
    for (int size : new int[] {0, 100, 3_000_000}) {
      byte[] sent = new byte[size], got = new byte[size];
      new Random(size).nextBytes(sent);
      BytesMessage bytes = session.createBytesMessage();
      bytes.writeBytes(sent);
      producer.send(bytes);
      bytes = (BytesMessage) next(consumer);
      assertEquals(size, bytes.getBodyLength());
      bytes.readBytes(got);
      assertArrayEquals(sent, got);
    }

    MapMessage map = session.createMapMessage();
    map.setChar("char", '€');
    map.setBytes("bytes", new byte[] {1, 2});
    map.setString("string", "é");
    producer.send(map);
    map = (MapMessage) next(consumer);
    assertEquals('€', map.getChar("char"));
    assertArrayEquals(new byte[] {1, 2}, map.getBytes("bytes"));
    assertEquals("é", map.getString("string"));

    StreamMessage stream = session.createStreamMessage();
    stream.writeLong(-7);
    stream.writeString(AWKWARD);
    producer.send(stream);
    stream = (StreamMessage) next(consumer);
    assertEquals(-7, stream.readLong());
    assertEquals(AWKWARD, stream.readString());

    producer.send(session.createObjectMessage(new ArrayList<>(List.of("a", 1))));
    assertEquals(List.of("a", 1), ((ObjectMessage) next(consumer)).getObject());

    producer.send(session.createMessage());
    assertEquals(org.apache.activemq.command.ActiveMQMessage.class, next(consumer).getClass());
  }

  @Test
  void headersAndProperties() throws Exception {
    Session session = session();
    Message sent = session.createTextMessage("x");
    Object[][] properties = {
      {"boolean", true}, {"byte", (byte) -1}, {"short", (short) -2}, {"int", -3}, {"long", Long.MIN_VALUE},
      {"float", 1.5f}, {"double", -2.5}, {"string", "é€"}, {"CC", "someone"}, {"n".repeat(300), "long name"},
      {"large", "v".repeat(200_000)}, {"list", List.of(1, true)},
    };
    for (Object[] property : properties) {
      sent.setObjectProperty((String) property[0], property[1]);
    }
    sent.setJMSCorrelationID(AWKWARD.repeat(30));
    sent.setJMSType("kind");
    sent.setJMSReplyTo(topic);
    session.createProducer(queue).send(sent, DeliveryMode.NON_PERSISTENT, 7, 600_000);

    Message got = next(session.createConsumer(queue));
    for (Object[] property : properties) {
      assertEquals(property[1], got.getObjectProperty((String) property[0]));
    }
    assertEquals(names(sent), names(got));
    assertEquals(sent.getJMSMessageID(), got.getJMSMessageID());
    assertEquals(sent.getJMSTimestamp(), got.getJMSTimestamp());
    assertEquals(sent.getJMSExpiration(), got.getJMSExpiration());
    assertEquals(AWKWARD.repeat(30), got.getJMSCorrelationID());
    assertEquals("kind", got.getJMSType());
    assertEquals(topic, got.getJMSReplyTo());
    assertEquals(queue, got.getJMSDestination());
    assertEquals(7, got.getJMSPriority());
    assertEquals(DeliveryMode.NON_PERSISTENT, got.getJMSDeliveryMode());
    assertFalse(got.getJMSRedelivered());
    assertEquals(1, got.getIntProperty("JMSXDeliveryCount"));
  }

  static Set<?> names(Message message) throws JMSException {
    return Set.copyOf(Collections.list((Enumeration<?>) message.getPropertyNames()));
  }

  /** ActiveMQ needs prioritizedMessages in its destination policy. */
  @Test
  void priority() throws Exception {
    Session session = session();
    MessageProducer producer = session.createProducer(queue);
    for (int priority : new int[] {1, 4, 9, 0, 5}) {
      producer.send(session.createTextMessage("p" + priority), DeliveryMode.PERSISTENT, priority, 0);
    }
    expect(session.createConsumer(queue), "p9", "p5", "p4", "p1", "p0");
  }

  @Test
  void timeToLive() throws Exception {
    Session session = session(Session.AUTO_ACKNOWLEDGE, "jms.consumerExpiryCheckEnabled=false");
    MessageProducer producer = session.createProducer(queue);
    producer.send(session.createTextMessage("brief"), DeliveryMode.PERSISTENT, 4, 50);
    producer.send(session.createTextMessage("lasting"), DeliveryMode.PERSISTENT, 4, 600_000);
    Thread.sleep(200);
    expect(session.createConsumer(queue), "lasting");
  }

  @Test
  void expiryInsideTheClientTakesNoOtherMessage() throws Exception {
    Session session = session(Session.CLIENT_ACKNOWLEDGE, "");
    MessageConsumer consumer = session.createConsumer(queue);
    send(session, queue, "unacknowledged");
    session.createProducer(queue).send(session.createTextMessage("brief"), DeliveryMode.PERSISTENT, 4, 200);
    send(session, queue, "lasting");
    Thread.sleep(300);
    expect(consumer, "unacknowledged", "lasting");
    AcknowledgeTest.close(session);
    expectLeft(queue, "unacknowledged", "lasting");
  }

  /** ActiveMQ needs schedulerSupport. */
  @Test
  void scheduledDelay() throws Exception {
    Session session = session();
    MessageConsumer consumer = session.createConsumer(queue);
    Message later = session.createTextMessage("later");
    later.setLongProperty("AMQ_SCHEDULED_DELAY", 1500);
    long start = System.currentTimeMillis();
    session.createProducer(queue).send(later);
    send(session, queue, "now");
    List<String> got = new ArrayList<>();
    while (got.size() < 2) {
      got.add(text(next(consumer)));
      // ActiveMQ may round the time of the send down to its second.
      assertTrue(!got.contains("later") || System.currentTimeMillis() - start >= 500, "it came early");
    }
    assertTrue(got.containsAll(List.of("now", "later")), got.toString());
  }

  @Test
  void compositeDestination() throws Exception {
    Session session = session();
    MessageConsumer subscriber = session.createConsumer(topic);
    send(session, session.createQueue(name + ".a," + name + ".b,topic://" + name), "all");
    expect(subscriber, "all");
    expectLeft(session.createQueue(name + ".a"), "all");
    expectLeft(session.createQueue(name + ".b"), "all");
  }
}
