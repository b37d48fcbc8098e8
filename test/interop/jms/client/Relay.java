import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.net.URI;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;

/** Stands between a client and the broker, so that a test can lose answers and cut the line. */
final class Relay implements AutoCloseable {
  private final ServerSocket listener = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
  private final List<Socket> clients = new CopyOnWriteArrayList<>();
  /** Whether what the broker sends is dropped, and whether new clients are. */
  volatile boolean deaf, refusing;

  Relay(URI broker) throws IOException {
    background(() -> {
      while (true) {
        Socket client = listener.accept();
        try {
          if (refusing) {
            throw new IOException("refused");
          }
          Socket server = new Socket(broker.getHost(), broker.getPort());
          clients.add(client);
          // The broker's side stays open, as when a network fails, until the broker itself closes it.
          background(() -> copy(client, server, false));
          background(() -> {
            try (client; server) {
              copy(server, client, true);
            }
          });
        } catch (IOException e) {
          client.close();
        }
      }
    });
  }

  String url() {
    return "failover:(tcp://127.0.0.1:" + listener.getLocalPort() + ")?maxReconnectDelay=100";
  }

  void cut() throws IOException {
    for (Socket client : List.copyOf(clients)) {
      clients.remove(client);
      client.close();
    }
  }

  private void copy(Socket from, Socket to, boolean answers) throws IOException {
    byte[] buffer = new byte[8192];
    to.setTcpNoDelay(true);
    for (int n; (n = from.getInputStream().read(buffer)) > 0; ) {
      if (!(answers && deaf)) {
        to.getOutputStream().write(buffer, 0, n);
      }
    }
  }

  private interface Job {
    void run() throws IOException;
  }

  private static void background(Job job) {
    Thread thread = new Thread(() -> {
      try {
        job.run();
      } catch (IOException closed) {
        // The end of a socket is how each of these threads ends.
      }
    });
    thread.setDaemon(true);
    thread.start();
  }

  @Override
  public void close() throws IOException {
    listener.close();
    cut();
  }
}
