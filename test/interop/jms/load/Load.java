import jakarta.jms.*;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * Measures a broker's rate, and its CPU time per message, with the client's defaults and 1 KiB messages.
 * Each producer has a queue, an auto-acknowledging listener and two connections of its own.
 *
 * <p>Arguments: URL, the broker's process id, persistent or non-persistent, producers, seconds of warm-up, seconds measured.
 */
public class Load {
  /** Keeps a producer from running so far ahead that the load becomes one of backlog. */
  static final int IN_FLIGHT = 2000;

  static final AtomicLong received = new AtomicLong();
  static volatile boolean stopping;

  public static void main(String[] args) throws Exception {
    ConnectionFactory factory = new ActiveMQConnectionFactory("failover:(" + args[0] + ")");
    ProcessHandle broker = ProcessHandle.of(Long.parseLong(args[1])).orElseThrow();
    int mode = args[2].equals("persistent") ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT;
    List<Thread> pairs = new ArrayList<>();
    for (int i = Integer.parseInt(args[3]); i > 0; i--) {
      pairs.add(new Thread(() -> runPair(factory, mode)));
    }
    pairs.forEach(Thread::start);

    Thread.sleep(1000L * Integer.parseInt(args[4]));
    long count = received.get(), start = System.nanoTime();
    Duration cpu = broker.info().totalCpuDuration().orElseThrow();
    Thread.sleep(1000L * Integer.parseInt(args[5]));
    count = received.get() - count;
    cpu = broker.info().totalCpuDuration().orElseThrow().minus(cpu);
    System.out.printf("%s, %s producers: %.0f messages/s, %.1f microseconds of broker CPU each%n",
        args[2], args[3], count * 1e9 / (System.nanoTime() - start), cpu.toNanos() / 1e3 / count);

    stopping = true;
    for (Thread pair : pairs) {
      pair.join();
    }
  }

  static void runPair(ConnectionFactory factory, int mode) {
    try (Connection in = factory.createConnection(); Connection out = factory.createConnection()) {
      Session reading = in.createSession(false, Session.AUTO_ACKNOWLEDGE), writing = out.createSession(false, Session.AUTO_ACKNOWLEDGE);
      Queue queue = reading.createQueue("load." + UUID.randomUUID());
      Semaphore room = new Semaphore(IN_FLIGHT);
      reading.createConsumer(queue).setMessageListener(message -> {
        received.incrementAndGet();
        room.release();
      });
      in.start();
      MessageProducer producer = writing.createProducer(queue);
      producer.setDeliveryMode(mode);
      String text = "x".repeat(1024);
      while (!stopping) {
        room.acquire();
        producer.send(writing.createTextMessage(text));
      }
      room.acquire(IN_FLIGHT); // every message has arrived
    } catch (JMSException | InterruptedException e) {
      e.printStackTrace();
      System.exit(1);
    }
  }
}
