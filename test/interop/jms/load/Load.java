import jakarta.jms.*;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import java.util.function.ToDoubleFunction;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * Measures brokers' rates, and their CPU time per message, with the client's defaults and 1 KiB messages.
 * Each producer has a queue, an auto-acknowledging listener and two connections of its own.
 * The brokers take turns, so that they meet the same client and the same machine.
 *
 * <p>Arguments: NAME,URL,PID for each broker. Properties: loads, rounds, and the seconds of warmup and of each round.
 */
public class Load {
  /** Keeps a producer from running so far ahead that the load becomes one of backlog. */
  static final int IN_FLIGHT = 2000;

  static final String[] LOADS = System.getProperty("loads", "non-persistent:1,non-persistent:8,persistent:1,persistent:8").split(",");
  static final int WARMUP = Integer.getInteger("warmup", 10), ROUNDS = Integer.getInteger("rounds", 5), SECONDS = Integer.getInteger("seconds", 2);
  static final int SETTLE_MILLIS = 500;

  record Broker(String name, ConnectionFactory factory, ProcessHandle process) {
    static Broker parse(String argument) {
      String[] parts = argument.split(",");
      return new Broker(parts[0], new ActiveMQConnectionFactory("failover:(" + parts[1] + ")"), ProcessHandle.of(Long.parseLong(parts[2])).orElseThrow());
    }

    Duration cpu() {
      return process.info().totalCpuDuration().orElseThrow();
    }
  }

  record Result(Broker broker, double rate, double micros) {}

  final AtomicLong received = new AtomicLong();
  volatile boolean stopping;

  public static void main(String[] args) throws Exception {
    List<Broker> brokers = List.of(args).stream().map(Broker::parse).toList();
    for (String load : LOADS) { // all before any is measured, or a JVM would be compiling for a new load meanwhile
      for (Broker broker : brokers) {
        new Load().measure(broker, load, WARMUP);
      }
    }
    System.out.printf("%-18s %-10s %10s %8s %15s %10s %10s%n", "load", "broker", "messages/s", "CPU us", "CPU us, range", "rate/first", "CPU/first");
    for (String load : LOADS) {
      List<Result> results = new ArrayList<>();
      for (int round = 0; round < ROUNDS; round++) {
        for (Broker broker : brokers) {
          results.add(new Load().measure(broker, load, SECONDS));
        }
      }
      report(load, brokers, results);
    }
  }

  /** Prints each broker's medians, and their ratios to the first broker's. */
  static void report(String load, List<Broker> brokers, List<Result> results) {
    int median = ROUNDS / 2;
    double firstRate = sorted(results, brokers.get(0), Result::rate)[median], firstMicros = sorted(results, brokers.get(0), Result::micros)[median];
    for (Broker broker : brokers) {
      double rate = sorted(results, broker, Result::rate)[median];
      double[] micros = sorted(results, broker, Result::micros);
      System.out.printf("%-18s %-10s %10.0f %8.1f %15s %10.2f %10.2f%n", load, broker.name, rate, micros[median],
          String.format("%.1f-%.1f", micros[0], micros[ROUNDS - 1]), rate / firstRate, micros[median] / firstMicros);
    }
  }

  static double[] sorted(List<Result> results, Broker broker, ToDoubleFunction<Result> figure) {
    return results.stream().filter(result -> result.broker == broker).mapToDouble(figure).sorted().toArray();
  }

  Result measure(Broker broker, String load, int seconds) throws InterruptedException {
    String[] parts = load.split(":");
    int mode = switch (parts[0]) {
      case "persistent" -> DeliveryMode.PERSISTENT;
      case "non-persistent" -> DeliveryMode.NON_PERSISTENT;
      default -> throw new IllegalArgumentException("no such load: " + load);
    };
    List<Thread> pairs = new ArrayList<>();
    for (int i = Integer.parseInt(parts[1]); i > 0; i--) {
      pairs.add(new Thread(() -> runPair(broker.factory, mode)));
    }
    pairs.forEach(Thread::start);

    Thread.sleep(SETTLE_MILLIS);
    Duration cpu = broker.cpu();
    long count = received.get(), start = System.nanoTime();
    Thread.sleep(1000L * seconds);
    count = received.get() - count;
    Result result = new Result(broker, count * 1e9 / (System.nanoTime() - start), broker.cpu().minus(cpu).toNanos() / 1e3 / count);

    stopping = true;
    for (Thread pair : pairs) {
      pair.join();
    }
    return result;
  }

  void runPair(ConnectionFactory factory, int mode) {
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
