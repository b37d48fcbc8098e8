import static org.junit.jupiter.api.Assertions.*;

import java.net.URI;
import java.util.concurrent.CompletableFuture;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.junit.jupiter.api.Test;

class FailoverTest extends Jms {
  interface Interruption {
    void run() throws Exception;
  }

  /** The first copy has been consumed by the time the second comes, so only a record of the producer can tell. */
  static void resendIsStoredOnce(Jms test, Interruption meanwhile) throws Exception {
    try (Relay relay = new Relay(URI.create(URL))) {
      Connection connection = test.connect(new ActiveMQConnectionFactory(relay.url()), null);
      Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
      MessageProducer producer = session.createProducer(test.queue);
      relay.deaf = true;
      CompletableFuture<Void> sent = CompletableFuture.runAsync(() -> assertDoesNotThrow(() -> producer.send(session.createTextMessage("once"))));
      Session reader = test.session(Session.SESSION_TRANSACTED, "");
      expect(reader.createConsumer(test.queue), "once");
      reader.commit();
      reader.close();

      relay.refusing = true;
      relay.cut();
      meanwhile.run();
      assertFalse(sent.isDone());
      relay.deaf = relay.refusing = false;
      sent.get();
      producer.send(session.createTextMessage("next"));
      connection.close();
      test.expectLeft(test.queue, "next");
    }
  }

  @Test
  void resendIsStoredOnce() throws Exception {
    resendIsStoredOnce(this, () -> {});
  }

  @Test
  void consumersAndOpenTransactionsCarryOn() throws Exception {
    try (Relay relay = new Relay(URI.create(URL))) {
      Connection connection = connect(new ActiveMQConnectionFactory(relay.url()), name);
      Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE), transacted = connection.createSession(true, 0);
      MessageConsumer consumer = session.createConsumer(queue);
      TemporaryQueue temporary = session.createTemporaryQueue();
      MessageProducer producer = transacted.createProducer(queue);
      producer.send(transacted.createTextMessage("before"));
      roundTrip(session);
      relay.cut();
      roundTrip(session);
      producer.send(transacted.createTextMessage("after"));
      transacted.commit();
      expect(consumer, "before", "after");
      send(session, temporary, "temporary");
      expect(session.createConsumer(temporary), "temporary");
      connection.close();
    }
    expectLeft(queue);
  }
}
