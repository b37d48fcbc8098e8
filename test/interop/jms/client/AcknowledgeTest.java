import static org.junit.jupiter.api.Assertions.*;

import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.apache.activemq.ActiveMQSession;
import org.apache.activemq.command.ActiveMQMessage;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class AcknowledgeTest extends Jms {
  static int deliveries(Message message) throws JMSException {
    return message.getIntProperty("JMSXDeliveryCount");
  }

  static void close(Session session) throws JMSException {
    ((ActiveMQSession) session).getConnection().close();
  }

  /** Modes 0 to 3 are transacted, auto, client and dups-ok. */
  @ParameterizedTest
  @CsvSource({"0,false", "1,false", "1,true", "2,false", "3,false"})
  void everyModeOutlastsItsPrefetchAndLeavesNothing(int mode, boolean optimized) throws Exception {
    send(session(), queue, numbers(53));
    Session session = session(mode, "jms.prefetchPolicy.all=10&jms.optimizeAcknowledge=" + optimized);
    expect(session.createConsumer(queue), numbers(53)).acknowledge();
    if (mode == Session.SESSION_TRANSACTED) {
      session.commit();
    }
    close(session);
    expectLeft(queue);
  }

  @Test
  void onlyWhatWasReadCountsAsDelivered() throws Exception {
    Session session = session(Session.CLIENT_ACKNOWLEDGE, "");
    send(session, queue, "acknowledged", "read", "prefetched");
    MessageConsumer consumer = session.createConsumer(queue);
    expect(consumer, "acknowledged").acknowledge();
    expect(consumer, "read");
    close(session);

    consumer = session().createConsumer(queue);
    Message read = expect(consumer, "read");
    assertTrue(read.getJMSRedelivered());
    assertEquals(2, deliveries(read));
    assertFalse(expect(consumer, "prefetched").getJMSRedelivered());
  }

  @Test
  void recover() throws Exception {
    Session session = session(Session.CLIENT_ACKNOWLEDGE, "");
    send(session, queue, "a", "b");
    MessageConsumer consumer = session.createConsumer(queue);
    for (int round = 1; round <= 3; round++) {
      assertEquals(round, deliveries(expect(consumer, "a", "b")));
      session.recover();
    }
    expect(consumer, "a", "b").acknowledge();
    close(session);
    expectLeft(queue);
  }

  @Test
  void individual() throws Exception {
    Session session = session(ActiveMQSession.INDIVIDUAL_ACKNOWLEDGE, "");
    send(session, queue, "a", "b", "c");
    expect(session.createConsumer(queue), "a", "b").acknowledge();
    close(session);
    expectLeft(queue, "a", "c");
  }

  @Test
  void transactionMovesAMessageOrDoesNothing() throws Exception {
    Session session = session(Session.SESSION_TRANSACTED, "");
    Queue out = session.createQueue(name + ".out");
    send(session(), queue, "in");
    MessageConsumer consumer = session.createConsumer(queue);
    expect(consumer, "in");
    send(session, out, "rolled back");
    session.rollback();

    assertEquals(2, deliveries(expect(consumer, "in")));
    send(session, out, "committed");
    roundTrip(session);
    expectLeft(out);
    session.commit();
    send(session, out, "never committed");
    close(session);
    expectLeft(out, "committed");
    expectLeft(queue);
  }

  @Test
  void transactionsOfOneConnectionAreApart() throws Exception {
    Connection connection = connect("");
    Session kept = connection.createSession(true, 0), undone = connection.createSession(true, 0);
    send(undone, queue, "undone");
    send(kept, queue, "kept", "large ".repeat(400_000));
    undone.rollback();
    kept.commit();
    expectLeft(queue, "kept", "large ".repeat(400_000));
  }

  @Test
  void deliveryCountRisesAcrossConsumers() throws Exception {
    send(session(), queue, "a");
    for (int round = 1; round <= 3; round++) {
      Session session = session(Session.SESSION_TRANSACTED, "");
      assertEquals(round, deliveries(expect(session.createConsumer(queue), "a")));
      session.rollback();
      close(session);
    }
  }

  @Test
  void poisonGoesToTheDeadLetterQueue() throws Exception {
    ActiveMQConnectionFactory factory = factory("");
    factory.getRedeliveryPolicy().setMaximumRedeliveries(2);
    Session session = connect(factory, null).createSession(false, Session.AUTO_ACKNOWLEDGE);
    Message poison = session.createTextMessage("poison");
    poison.setStringProperty("test", name);
    session.createProducer(queue).send(poison);
    send(session, queue, "good");
    BlockingQueue<String> tries = new LinkedBlockingQueue<>();
    session.createConsumer(queue).setMessageListener(message -> {
      tries.add(assertDoesNotThrow(() -> text(message) + deliveries(message)));
      if (assertDoesNotThrow(() -> text(message)).equals("poison")) {
        throw new IllegalArgumentException("this failure is the test's own");
      }
    });
    for (String expected : new String[] {"poison1", "poison2", "poison3", "good1"}) {
      assertEquals(expected, next(tries));
    }

    Session reader = session();
    Message dead = expect(reader.createConsumer(reader.createQueue("ActiveMQ.DLQ"), "test = '" + name + "'"), "poison");
    assertEquals(poison.getJMSMessageID(), dead.getJMSMessageID());
    assertEquals(queue, ((ActiveMQMessage) dead).getOriginalDestination());
    assertTrue(dead.getStringProperty("dlqDeliveryFailureCause").toLowerCase().contains("redelivery"));
    close(session);
    expectLeft(queue);
  }
}
