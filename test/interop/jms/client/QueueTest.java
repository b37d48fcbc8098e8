import static org.junit.jupiter.api.Assertions.*;

import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class QueueTest extends Jms {
  @ParameterizedTest
  @ValueSource(ints = {DeliveryMode.PERSISTENT, DeliveryMode.NON_PERSISTENT})
  void listenerGetsAllInOrder(int mode) throws Exception {
    BlockingQueue<Message> got = new LinkedBlockingQueue<>();
    session(Session.AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.all=10").createConsumer(queue).setMessageListener(got::add);
    Session session = session();
    MessageProducer anonymous = session.createProducer(null);
    for (String text : numbers(100)) {
      anonymous.send(queue, session.createTextMessage(text), mode, 4, 0);
    }
    for (String text : numbers(100)) {
      assertEquals(text, text(next(got)));
    }
  }

  @Test
  void prefetchZero() throws Exception {
    Session session = session(Session.AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.all=0");
    MessageConsumer first = session.createConsumer(queue), second = session.createConsumer(queue);
    assertNull(first.receiveNoWait());
    assertNull(first.receive(100));
    send(session, queue, "a", "b", "c");
    expect(second, "a");
    expect(first, "b");
    assertEquals("c", text(second.receive()));
    Session other = session();
    CompletableFuture.runAsync(() -> assertDoesNotThrow(() -> send(other, queue, "d")));
    expect(first, "d");
  }

  @Test
  void producerWindow() throws Exception {
    Session session = session(Session.AUTO_ACKNOWLEDGE, "jms.useAsyncSend=true&jms.producerWindowSize=4096");
    send(session, queue, numbers(200));
    expect(session.createConsumer(queue), numbers(200));
  }

  @Test
  void selectors() throws Exception {
    Session session = session();
    MessageProducer producer = session.createProducer(queue);
    Message last = null;
    for (int i = 0; i < 6; i++) {
      last = session.createTextMessage("m" + i);
      last.setIntProperty("n", i);
      last.setStringProperty("colour", i % 2 == 0 ? "red" : "blue");
      last.setJMSCorrelationID("c" + i);
      producer.send(last);
    }
    expect(session.createConsumer(queue, "colour = 'blue' AND n BETWEEN 1 AND 4"), "m1", "m3");
    expect(session.createConsumer(queue, "JMSCorrelationID = 'c4' AND JMSPriority = 4"), "m4");
    expect(session.createConsumer(queue, "JMSMessageID = '" + last.getJMSMessageID() + "' AND JMSTimestamp = " + last.getJMSTimestamp()), "m5");
    assertThrows(InvalidSelectorException.class, () -> session.createConsumer(queue, "colour = "));
    expectLeft(queue, "m0", "m2");
  }

  @ParameterizedTest
  @ValueSource(ints = {0, 5, 500})
  void browser(int prefetch) throws Exception {
    Session session = session(Session.AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.queueBrowserPrefetch=" + prefetch);
    assertEquals(List.of(), browse(session.createBrowser(queue)));
    MessageProducer producer = session.createProducer(queue);
    for (int i = 0; i < 20; i++) {
      Message message = session.createTextMessage("" + i);
      message.setIntProperty("n", i);
      producer.send(message);
    }
    assertEquals(List.of(numbers(20)), browse(session.createBrowser(queue)));
    assertEquals(List.of("18", "19"), browse(session.createBrowser(queue, "n > 17")));
    expectLeft(queue, numbers(20));
  }

  static List<String> browse(QueueBrowser browser) throws JMSException {
    List<String> texts = new ArrayList<>();
    for (Object message : Collections.list((java.util.Enumeration<?>) browser.getEnumeration())) {
      if (message != null) { // the client gives null for an end that comes just after it has looked
        texts.add(text((Message) message));
      }
    }
    browser.close();
    return texts;
  }

  @Test
  void groupsKeepToOneConsumer() throws Exception {
    record Got(int consumer, Message message) {}
    BlockingQueue<Got> got = new LinkedBlockingQueue<>();
    for (int consumer : new int[] {0, 1}) {
      session().createConsumer(queue).setMessageListener(message -> got.add(new Got(consumer, message)));
    }
    Session session = session();
    MessageProducer producer = session.createProducer(queue);
    for (int i = 0; i < 50; i++) {
      Message message = session.createTextMessage("" + i / 5);
      message.setStringProperty("JMSXGroupID", "g" + i % 5);
      producer.send(message);
    }
    Map<String, Integer> owners = new HashMap<>(), counts = new HashMap<>();
    for (int i = 0; i < 50; i++) {
      Got one = next(got);
      String group = one.message.getStringProperty("JMSXGroupID");
      assertEquals(owners.computeIfAbsent(group, key -> one.consumer), one.consumer);
      assertEquals("" + (counts.merge(group, 1, Integer::sum) - 1), text(one.message));
    }
    assertEquals(2, new HashSet<>(owners.values()).size());
  }

  @Test
  void aClosedGroupStartsAfresh() throws Exception {
    Session session = session();
    MessageConsumer consumer = session.createConsumer(queue);
    MessageProducer producer = session.createProducer(queue);
    List<Boolean> firsts = new ArrayList<>();
    for (int sequence : new int[] {1, 2, -1, 1}) {
      Message message = session.createMessage();
      message.setStringProperty("JMSXGroupID", "g");
      message.setIntProperty("JMSXGroupSeq", sequence);
      producer.send(message);
      firsts.add(next(consumer).getBooleanProperty("JMSXGroupFirstForConsumer"));
    }
    assertEquals(List.of(true, false, false, true), firsts);
  }

  @Test
  void consumerPriority() throws Exception {
    Session session = session();
    session.createConsumer(queue);
    MessageConsumer preferred = session.createConsumer(session.createQueue(name + "?consumer.priority=5"));
    send(session, queue, numbers(4));
    expect(preferred, numbers(4));
  }

  @Test
  void exclusiveConsumer() throws Exception {
    Session session = session();
    Queue exclusive = session.createQueue(name + "?consumer.exclusive=true");
    MessageConsumer first = session.createConsumer(exclusive), second = session.createConsumer(exclusive);
    send(session, queue, "a", "b", "c", "d");
    expect(first, "a", "b");
    assertNull(second.receiveNoWait());
    first.close();
    expect(second, "c", "d");
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void requestAndReply(boolean overTopic) throws Exception {
    Session server = session();
    MessageProducer replier = server.createProducer(null);
    server.createConsumer(queue).setMessageListener(request -> assertDoesNotThrow(() -> {
      Message reply = server.createTextMessage(text(request).toUpperCase());
      reply.setJMSCorrelationID(request.getJMSMessageID());
      replier.send(request.getJMSReplyTo(), reply);
    }));
    Session client = session();
    for (int i = 0; i < 10; i++) {
      Destination replies = overTopic ? client.createTemporaryTopic() : client.createTemporaryQueue();
      MessageConsumer consumer = client.createConsumer(replies);
      Message request = client.createTextMessage("ping");
      request.setJMSReplyTo(replies);
      client.createProducer(queue).send(request);
      assertEquals(request.getJMSMessageID(), expect(consumer, "PING").getJMSCorrelationID());
    }
  }

  @Test
  void temporaryQueueEndsWithItsConnection() throws Exception {
    Connection owner = connect("");
    Session session = owner.createSession(false, Session.AUTO_ACKNOWLEDGE);
    TemporaryQueue temporary = session.createTemporaryQueue();
    Session other = session();
    roundTrip(other);
    send(other, temporary, "there");
    expect(session.createConsumer(temporary), "there");
    owner.close();
    Session unadvised = session(Session.AUTO_ACKNOWLEDGE, "jms.watchTopicAdvisories=false");
    assertThrows(JMSException.class, () -> send(unadvised, temporary, "gone"));
  }

  @Test
  void keepAlive() throws Exception {
    String options = "?wireFormat.maxInactivityDuration=1500&wireFormat.maxInactivityDurationInitalDelay=100";
    Session session = connect(new ActiveMQConnectionFactory(URL + options), null).createSession(false, Session.AUTO_ACKNOWLEDGE);
    Thread.sleep(3500);
    send(session, queue, "alive");
    expect(session.createConsumer(queue), "alive");
  }
}
