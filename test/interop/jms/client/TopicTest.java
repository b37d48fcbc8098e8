import static org.junit.jupiter.api.Assertions.*;

import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;

class TopicTest extends Jms {
  /** ActiveMQ 6 names jakarta classes, which an old client can only quote in a plain JMSException. */
  static void assertRefused(String exception, Executable call) {
    String thrown = assertThrows(JMSException.class, call).toString();
    assertTrue(thrown.contains(".jms." + exception), thrown);
  }

  @Test
  void wildcards() throws Exception {
    Session session = session();
    MessageConsumer exact = session.createConsumer(session.createTopic(name + ".a.x"));
    MessageConsumer star = session.createConsumer(session.createTopic(name + ".*.x"));
    MessageConsumer rest = session.createConsumer(session.createTopic(name + ".a.>"));
    for (String suffix : new String[] {"b.x", "a.y.z", "c", "a.x"}) {
      send(session, session.createTopic(name + "." + suffix), suffix);
    }
    assertEquals(session.createTopic(name + ".a.x"), expect(star, "b.x", "a.x").getJMSDestination());
    expect(rest, "a.y.z", "a.x");
    expect(exact, "a.x");
  }

  @Test
  void aQueueAndATopicMayShareAName() throws Exception {
    Session session = session();
    send(session, topic, "before");
    MessageConsumer subscriber = session.createConsumer(topic);
    send(session, queue, "queued");
    send(session, topic, "published");
    expect(subscriber, "published");
    expectLeft(queue, "queued");
  }

  @Test
  void selectorAndNoLocal() throws Exception {
    Session session = session(Session.AUTO_ACKNOWLEDGE, "jms.prefetchPolicy.all=2");
    MessageConsumer foreign = session.createConsumer(topic, null, true);
    MessageConsumer typed = session.createConsumer(topic, "JMSType = 'wanted'");
    send(session, topic, numbers(10));
    Session other = session();
    Message message = other.createTextMessage("foreign");
    message.setJMSType("wanted");
    other.createProducer(topic).send(message);
    expect(foreign, "foreign");
    expect(typed, "foreign");
  }

  @Test
  void durableSubscription() throws Exception {
    Connection connection = connect(factory(""), name);
    Session first = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
    first.createDurableSubscriber(topic, "s");
    assertThrows(JMSException.class, () -> first.createDurableSubscriber(topic, "s"));
    assertThrows(JMSException.class, () -> first.unsubscribe("s"));
    assertRefused("InvalidClientIDException", () -> connect(new ActiveMQConnectionFactory(URL), name));
    connection.close();
    Session publisher = session();
    send(publisher, topic, "while", "away");

    Session session = connect(factory(""), name).createSession(false, Session.AUTO_ACKNOWLEDGE);
    MessageConsumer subscriber = session.createDurableSubscriber(topic, "s");
    expect(subscriber, "while", "away");
    subscriber.close();

    send(session, topic, "lost to a new selector");
    subscriber = session.createDurableSubscriber(topic, "s", "JMSPriority = 4", false);
    send(session, topic, "changed");
    expect(subscriber, "changed");
    subscriber.close();

    session.unsubscribe("s");
    send(session, topic, "lost to unsubscribe");
    assertRefused("InvalidDestinationException", () -> session.unsubscribe("s"));
    subscriber = session.createDurableSubscriber(topic, "s", "JMSPriority = 4", false);
    send(session, topic, "new");
    expect(subscriber, "new");
    subscriber.close();
    session.unsubscribe("s");
  }

  @Test
  void virtualTopic() throws Exception {
    Session session = session();
    MessageConsumer a = session.createConsumer(session.createQueue("Consumer.A.VirtualTopic." + name));
    MessageConsumer b = session.createConsumer(session.createQueue("Consumer.B.VirtualTopic." + name));
    send(session, session.createTopic("VirtualTopic." + name), "both");
    expect(a, "both");
    expect(b, "both");
  }

  @Test
  void dupsOkOutlastsItsPrefetch() throws Exception {
    Session session = session(Session.DUPS_OK_ACKNOWLEDGE, "jms.prefetchPolicy.all=10");
    MessageConsumer subscriber = session.createConsumer(topic);
    send(session, topic, numbers(100));
    expect(subscriber, numbers(100));
  }
}
