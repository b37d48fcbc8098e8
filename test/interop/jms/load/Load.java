import jakarta.jms.*;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.AtomicLongArray;
import java.util.concurrent.locks.LockSupport;
import java.util.function.ToDoubleFunction;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * Measures brokers' rates, CPU time per message and latency, with the client's defaults and 1 KiB messages.
 * Each producer has a queue, an auto-acknowledging listener and two connections of its own.
 * A load is KIND:PRODUCERS, and may end in :RATE, the messages a second of each producer.
 * The brokers take turns, so that they meet the same client and the same machine.
 *
 * <p>Arguments: NAME,URL,PID for each broker. Properties: loads, rounds, and the seconds of warmup and of each round.
 */
public class Load {
  /** Keeps a producer from running so far ahead that the load becomes one of backlog. */
  static final int IN_FLIGHT = 2000;
  static final int TRANSACTION = 100;
  /** One message in so many is timed. It is prime, so that it does not keep to one place in a batch. */
  static final int SAMPLING = 17;

  static final String[] LOADS = System.getProperty("loads",
      "non-persistent:1,non-persistent:8,persistent:1,persistent:8,transacted:1,non-persistent:1:2000,non-persistent:1:20000").split(",");
  static final int WARMUP = Integer.getInteger("warmup", 10), ROUNDS = Integer.getInteger("rounds", 5), SECONDS = Integer.getInteger("seconds", 2);
  /** Leaves out the start of each round, when connections are opening. */
  static final int SETTLE_MILLIS = 1500;

  record Broker(String name, ConnectionFactory factory, ProcessHandle process) {
    static Broker parse(String argument) {
      String[] parts = argument.split(",");
      return new Broker(parts[0], new ActiveMQConnectionFactory("failover:(" + parts[1] + ")"), ProcessHandle.of(Long.parseLong(parts[2])).orElseThrow());
    }

    Duration cpu() {
      return process.info().totalCpuDuration().orElseThrow();
    }
  }

  record Result(Broker broker, double rate, double micros, double p50, double p99) {}

  final AtomicLong received = new AtomicLong();
  final List<Long> latencies = new ArrayList<>();
  volatile boolean stopping;

  public static void main(String[] args) throws Exception {
    List<Broker> brokers = List.of(args).stream().map(Broker::parse).toList();
    for (String load : LOADS) { // all before any is measured, or a JVM would be compiling for a new load meanwhile
      for (Broker broker : brokers) {
        new Load().measure(broker, load, WARMUP);
      }
    }
    System.out.printf("%-24s %-10s %10s %8s %15s %10s %10s %8s %8s%n",
        "load", "broker", "messages/s", "CPU us", "CPU us, range", "rate/first", "CPU/first", "p50 us", "p99 us");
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
      System.out.printf("%-24s %-10s %10.0f %8.1f %15s %10.2f %10.2f %8.0f %8.0f%n", load, broker.name, rate, micros[median],
          String.format("%.1f-%.1f", micros[0], micros[ROUNDS - 1]), rate / firstRate, micros[median] / firstMicros,
          sorted(results, broker, Result::p50)[median], sorted(results, broker, Result::p99)[median]);
    }
  }

  static double[] sorted(List<Result> results, Broker broker, ToDoubleFunction<Result> figure) {
    return results.stream().filter(result -> result.broker == broker).mapToDouble(figure).sorted().toArray();
  }

  Result measure(Broker broker, String load, int seconds) throws InterruptedException {
    String[] parts = load.split(":");
    int mode = switch (parts[0]) {
      case "persistent", "transacted" -> DeliveryMode.PERSISTENT;
      case "non-persistent" -> DeliveryMode.NON_PERSISTENT;
      default -> throw new IllegalArgumentException("no such load: " + load);
    };
    boolean transacted = parts[0].equals("transacted");
    long gap = parts.length > 2 ? 1_000_000_000L / Integer.parseInt(parts[2]) : 0;
    List<Thread> pairs = new ArrayList<>();
    for (int i = Integer.parseInt(parts[1]); i > 0; i--) {
      pairs.add(new Thread(() -> runPair(broker.factory, mode, transacted, gap)));
    }
    pairs.forEach(Thread::start);

    Thread.sleep(SETTLE_MILLIS);
    takeLatencies();
    Duration cpu = broker.cpu();
    long count = received.get(), start = System.nanoTime();
    Thread.sleep(1000L * seconds);
    count = received.get() - count;
    double rate = count * 1e9 / (System.nanoTime() - start), micros = broker.cpu().minus(cpu).toNanos() / 1e3 / count;
    long[] times = takeLatencies();

    stopping = true;
    for (Thread pair : pairs) {
      pair.join();
    }
    Arrays.sort(times);
    return new Result(broker, rate, micros, percentile(times, 50), percentile(times, 99));
  }

  static double percentile(long[] sortedNanos, int percent) {
    return sortedNanos.length == 0 ? Double.NaN : sortedNanos[sortedNanos.length * percent / 100] / 1e3;
  }

  long[] takeLatencies() {
    synchronized (latencies) {
      long[] taken = latencies.stream().mapToLong(Long::longValue).toArray();
      latencies.clear();
      return taken;
    }
  }

  void runPair(ConnectionFactory factory, int mode, boolean transacted, long gap) {
    try (Connection in = factory.createConnection(); Connection out = factory.createConnection()) {
      Session reading = in.createSession(false, Session.AUTO_ACKNOWLEDGE), writing = out.createSession(transacted, Session.AUTO_ACKNOWLEDGE);
      Queue queue = reading.createQueue("load." + UUID.randomUUID());
      Semaphore room = new Semaphore(IN_FLIGHT);
      AtomicLong arrived = new AtomicLong();
      AtomicLongArray sentAt = new AtomicLongArray(IN_FLIGHT);
      reading.createConsumer(queue).setMessageListener(message -> {
        long number = arrived.getAndIncrement();
        if (number % SAMPLING == 0) {
          synchronized (latencies) {
            latencies.add(System.nanoTime() - sentAt.get((int) (number % IN_FLIGHT)));
          }
        }
        received.incrementAndGet();
        room.release();
      });
      in.start();
      MessageProducer producer = writing.createProducer(queue);
      producer.setDeliveryMode(mode);
      String text = "x".repeat(1024);
      for (long number = 0, start = System.nanoTime(); !stopping || number % TRANSACTION != 0; number++) {
        if (gap > 0) {
          LockSupport.parkNanos(start + number * gap - System.nanoTime());
        }
        room.acquire();
        if (number % SAMPLING == 0) {
          sentAt.set((int) (number % IN_FLIGHT), System.nanoTime());
        }
        producer.send(writing.createTextMessage(text));
        if (transacted && (number + 1) % TRANSACTION == 0) {
          writing.commit();
        }
      }
      room.acquire(IN_FLIGHT); // every message has arrived
    } catch (JMSException | InterruptedException e) {
      e.printStackTrace();
      System.exit(1);
    }
  }
}
