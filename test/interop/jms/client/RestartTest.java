import static org.junit.jupiter.api.Assertions.*;

import java.util.List;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.LinkedBlockingQueue;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnection;
import org.apache.activemq.transport.DefaultTransportListener;
import org.junit.jupiter.api.Test;

/** These tests have the broker killed, so they run alone. */
class RestartTest extends Jms {
  void restart() throws Exception {
    CountDownLatch back = new CountDownLatch(1);
    ((ActiveMQConnection) connect("maxReconnectDelay=100")).addTransportListener(new DefaultTransportListener() {
      @Override
      public void transportResumed() {
        back.countDown();
      }
    });
    System.out.println("interop: restart the broker");
    back.await();
  }

  @Test
  void resendIsStoredOnce() throws Exception {
    FailoverTest.resendIsStoredOnce(this, this::restart);
  }

  @Test
  void killInMidStream() throws Exception {
    Session subscriber = connect(factory("maxReconnectDelay=100"), name).createSession(false, Session.AUTO_ACKNOWLEDGE);
    subscriber.createDurableSubscriber(topic, "s").close();
    Session session = session(Session.AUTO_ACKNOWLEDGE, "maxReconnectDelay=100");
    send(session, topic, "kept");
    Queue scheduled = session.createQueue(name + ".scheduled");
    Message delayed = session.createTextMessage("in an hour");
    delayed.setLongProperty("AMQ_SCHEDULED_DELAY", 3_600_000);
    session.createProducer(scheduled).send(delayed);
    delayed = session.createTextMessage("soon");
    delayed.setLongProperty("AMQ_SCHEDULED_DELAY", 3000);
    session.createProducer(scheduled).send(delayed);
    Queue live = session.createQueue(name + ".live");
    BlockingQueue<Message> got = new LinkedBlockingQueue<>();
    session(Session.AUTO_ACKNOWLEDGE, "maxReconnectDelay=100").createConsumer(live).setMessageListener(got::add);

    MessageProducer producer = session.createProducer(null);
    CompletableFuture<Void> restarted = new CompletableFuture<>();
    int count = 0;
    for (int after = 0; after < 50; count++) {
      producer.send(queue, session.createTextMessage("" + count));
      producer.send(live, session.createTextMessage("" + count));
      if (count == 50) {
        restarted = CompletableFuture.runAsync(() -> assertDoesNotThrow(this::restart));
      }
      after += restarted.isDone() ? 1 : 0;
    }
    restarted.get();

    expectLeft(queue, numbers(count));
    Set<String> missing = ConcurrentHashMap.newKeySet();
    missing.addAll(List.of(numbers(count)));
    while (!missing.isEmpty()) {
      missing.remove(text(next(got)));
    }
    expect(subscriber.createDurableSubscriber(topic, "s"), "kept");
    expect(session.createConsumer(scheduled), "soon");
  }
}
