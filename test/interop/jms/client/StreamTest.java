import static org.junit.jupiter.api.Assertions.*;

import java.net.Socket;
import javax.jms.*;
import org.apache.activemq.ActiveMQConnection;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;

/** The client takes our second WireFormatInfo in mid-stream, and loses nothing by it. */
@EnabledOnOs(OS.LINUX)
class StreamTest extends Jms {
  @Test
  void noDelayIsOffOnlyWhileItStreams() throws Exception {
    Connection connection = connect("");
    Session writing = connection.createSession(false, Session.AUTO_ACKNOWLEDGE), reading = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
    MessageProducer producer = writing.createProducer(queue);
    producer.setDeliveryMode(DeliveryMode.NON_PERSISTENT);
    MessageConsumer consumer = reading.createConsumer(queue);
    Socket socket = ((ActiveMQConnection) connection).getTransport().narrow(Socket.class);
    assertTrue(socket.getTcpNoDelay());

    String[] texts = numbers(5000);
    for (int coalesced = 0; coalesced < 3; coalesced += socket.getTcpNoDelay() ? 0 : 1) {
      for (String text : texts) {
        producer.send(writing.createTextMessage(text));
      }
      expect(consumer, texts);
    }
    roundTrip(writing);
    assertTrue(socket.getTcpNoDelay());
    assertSame(socket, ((ActiveMQConnection) connection).getTransport().narrow(Socket.class));
    consumer.close();
    roundTrip(reading);
    expectLeft(queue);
  }
}
