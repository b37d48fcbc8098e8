import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;

import com.rabbitmq.client.Channel;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.rabbit.core.ChannelAwareMessageListener;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.amqp.rabbit.support.CorrelationData;
import org.springframework.context.support.FileSystemXmlApplicationContext;

/** A Spring AMQP 2.0 application, wired by context.xml. */
public class SpringXmlTest {
  private static FileSystemXmlApplicationContext context;
  private static RabbitTemplate template;

  public static class Shouter {
    public String shout(String text) {
      return text.toUpperCase();
    }
  }

  record Job(Message message, Channel channel) {
    String body() {
      return new String(message.getBody(), UTF_8);
    }

    long tag() {
      return message.getMessageProperties().getDeliveryTag();
    }
  }

  /** Leaves each job for the test to settle. */
  public static class Worker implements ChannelAwareMessageListener {
    final BlockingQueue<Job> jobs = new LinkedBlockingQueue<>();

    @Override
    public void onMessage(Message message, Channel channel) {
      jobs.add(new Job(message, channel));
    }
  }

  @BeforeAll
  static void start() {
    context = new FileSystemXmlApplicationContext("context.xml");
    template = context.getBean("template", RabbitTemplate.class);
  }

  @AfterAll
  static void stop() {
    context.close();
  }

  @Test
  void templateSendsAndReceives() {
    template.convertAndSend("mail.eu.paris", "bonjour");
    assertEquals("bonjour", template.receiveAndConvert(queue("mailbox")));
  }

  @Test
  void transactedTemplateCommits() {
    context.getBean("transactedTemplate", RabbitTemplate.class).convertAndSend("entry", "committed");
    assertEquals("committed", template.receiveAndConvert(queue("ledger")));
  }

  @Test
  void sendAndReceive() {
    Message request = MessageBuilder.withBody("hi".getBytes(UTF_8)).setContentType("text/plain").build();
    assertEquals("HI", new String(template.sendAndReceive("shout", request).getBody(), UTF_8));
  }

  @Test
  void unroutableMessageIsReturnedAndConfirmed() throws Exception {
    BlockingQueue<String> events = new LinkedBlockingQueue<>();
    RabbitTemplate mandatory = new RabbitTemplate(template.getConnectionFactory());
    mandatory.setMandatory(true);
    mandatory.setReturnCallback((message, code, text, exchange, key) -> events.add(code + " " + text));
    mandatory.setConfirmCallback((data, ack, cause) -> events.add(data.getId() + " " + ack));
    mandatory.convertAndSend("interop.spring-xml", "nowhere", "lost", new CorrelationData("first"));
    assertEquals("312 NO_ROUTE", next(events));
    assertEquals("first true", next(events));
  }

  @Test
  void adminDeclaresInspectsAndDeletes() {
    RabbitAdmin admin = context.getBean(RabbitAdmin.class);
    String name = admin.declareQueue().getName();
    assertEquals(0, admin.getQueueProperties(name).get(RabbitAdmin.QUEUE_MESSAGE_COUNT));
    assertEquals(2, admin.getQueueProperties(queue("requests")).get(RabbitAdmin.QUEUE_CONSUMER_COUNT));
    admin.deleteQueue(name);
    assertNull(admin.getQueueProperties(name));
  }

  @Test
  void preferredListenerFillsFirstAndARejectIsDeadLettered() throws Exception {
    BlockingQueue<Job> preferred = context.getBean("preferred", Worker.class).jobs;
    for (String body : List.of("good", "bad", "overflow")) {
      template.convertAndSend("job", body);
    }
    Job good = next(preferred);
    Job bad = next(preferred);
    Job overflow = next(context.getBean("standby", Worker.class).jobs);
    assertEquals(List.of("good", "bad", "overflow"), List.of(good.body(), bad.body(), overflow.body()));

    good.channel().basicAck(good.tag(), false);
    overflow.channel().basicAck(overflow.tag(), false);
    bad.channel().basicReject(bad.tag(), false);
    Message dead = template.receive(queue("rejects"));
    assertEquals("bad", new String(dead.getBody(), UTF_8));
    List<?> deaths = (List<?>) dead.getMessageProperties().getHeaders().get("x-death");
    Map<?, ?> death = (Map<?, ?>) deaths.get(0);
    assertEquals("rejected", death.get("reason"));
    assertEquals(queue("jobs"), death.get("queue"));
    assertEquals(1L, death.get("count"));
  }

  private static String queue(String bean) {
    return context.getBean(bean, Queue.class).getName();
  }

  private static <T> T next(BlockingQueue<T> events) throws InterruptedException {
    T event = events.poll(30, TimeUnit.SECONDS);
    assertNotNull(event, "nothing arrived in time");
    return event;
  }
}
