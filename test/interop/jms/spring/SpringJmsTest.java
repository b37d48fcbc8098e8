import static org.junit.jupiter.api.Assertions.*;

import jakarta.jms.Message;
import jakarta.jms.TextMessage;
import java.util.Collections;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;

class SpringJmsTest {
  final String queue = "interop." + UUID.randomUUID();
  final ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory("failover:(" + System.getenv("JMS_URL") + ")");
  final JmsTemplate template = new JmsTemplate(factory);
  final DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();

  SpringJmsTest() {
    factory.getRedeliveryPolicy().setInitialRedeliveryDelay(0);
    factory.getRedeliveryPolicy().setRedeliveryDelay(0);
    factory.getRedeliveryPolicy().setMaximumRedeliveries(2);
    template.setReceiveTimeout(30_000);
  }

  void listen(SessionAwareMessageListener<Message> listener) {
    container.setConnectionFactory(factory);
    container.setDestinationName(queue);
    container.setMessageListener(listener);
    container.afterPropertiesSet();
    container.start();
  }

  @AfterEach
  void stop() {
    container.shutdown();
  }

  @Test
  void templateSendsBrowsesAndReceives() {
    template.convertAndSend(queue, "text");
    template.convertAndSend(queue, Map.of("n", 1), message -> {
      message.setStringProperty("kind", "map");
      return message;
    });
    assertEquals(2, (int) template.browse(queue, (session, browser) -> Collections.list(browser.getEnumeration()).size()));
    assertEquals(Map.of("n", 1), template.receiveSelectedAndConvert(queue, "kind = 'map'"));
    assertEquals("text", template.receiveAndConvert(queue));
  }

  @Test
  void containerAnswersSendAndReceive() throws Exception {
    container.setConcurrentConsumers(3);
    listen((request, session) -> session.createProducer(request.getJMSReplyTo())
        .send(session.createTextMessage(((TextMessage) request).getText().toUpperCase())));
    for (int i = 0; i < 5; i++) {
      String text = "ping" + i;
      assertEquals("PING" + i, ((TextMessage) template.sendAndReceive(queue, session -> session.createTextMessage(text))).getText());
    }
  }

  /** Without a cache, each try has a new connection, so it is the broker that counts them. */
  @ParameterizedTest
  @ValueSource(strings = {"CACHE_CONSUMER", "CACHE_NONE"})
  void transactedContainerRetriesAndThenGivesUp(String cache) throws Exception {
    BlockingQueue<Integer> tries = new LinkedBlockingQueue<>();
    container.setSessionTransacted(true);
    container.setCacheLevelName(cache);
    container.setErrorHandler(expected -> {});
    template.convertAndSend(queue, "poison", message -> {
      message.setJMSCorrelationID(queue);
      return message;
    });
    listen((message, session) -> {
      tries.add(message.getIntProperty("JMSXDeliveryCount"));
      throw new IllegalArgumentException("this failure is the test's own");
    });
    for (int count = 1; count <= 3; count++) {
      assertEquals(count, tries.poll(30, TimeUnit.SECONDS));
    }
    assertEquals("poison", template.receiveSelectedAndConvert("ActiveMQ.DLQ", "JMSCorrelationID = '" + queue + "'"));
    assertNull(tries.poll());
  }
}
