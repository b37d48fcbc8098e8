import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotNull;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.springframework.core.NestedExceptionUtils.getRootCause;

import com.rabbitmq.client.Channel;
import com.rabbitmq.client.DefaultConsumer;
import com.rabbitmq.client.ShutdownSignalException;
import java.util.List;
import java.util.UUID;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.springframework.amqp.AmqpException;
import org.springframework.amqp.core.AnonymousQueue;
import org.springframework.amqp.core.BindingBuilder;
import org.springframework.amqp.core.Message;
import org.springframework.amqp.core.MessageBuilder;
import org.springframework.amqp.core.Queue;
import org.springframework.amqp.core.QueueBuilder;
import org.springframework.amqp.core.TopicExchange;
import org.springframework.amqp.rabbit.annotation.RabbitListener;
import org.springframework.amqp.rabbit.connection.CorrelationData;
import org.springframework.amqp.rabbit.connection.RabbitUtils;
import org.springframework.amqp.rabbit.core.ChannelCallback;
import org.springframework.amqp.rabbit.core.RabbitAdmin;
import org.springframework.amqp.rabbit.core.RabbitTemplate;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.context.annotation.Bean;

/** A Spring Boot application with the starter's own connection factory, template and admin. */
class SpringBootTest {
  private static ConfigurableApplicationContext context;
  private static RabbitTemplate template;
  private static RabbitAdmin admin;

  record Job(Message message, Channel channel) {
    String body() {
      return new String(message.getBody(), UTF_8);
    }

    long tag() {
      return message.getMessageProperties().getDeliveryTag();
    }
  }

  @EnableAutoConfiguration
  static class Application {
    @Bean
    Queue requests() {
      return new AnonymousQueue();
    }

    @Bean
    Queue jobs() {
      return new AnonymousQueue();
    }

    @Bean
    Listeners listeners() {
      return new Listeners();
    }
  }

  static class Listeners {
    final BlockingQueue<Job> preferred = new LinkedBlockingQueue<>();
    final BlockingQueue<Job> standby = new LinkedBlockingQueue<>();

    @RabbitListener(queues = "#{requests.name}")
    String shout(String text) {
      return text.toUpperCase();
    }

    @RabbitListener(queues = "#{jobs.name}", ackMode = "MANUAL", priority = "1")
    void onStandby(Message message, Channel channel) {
      standby.add(new Job(message, channel));
    }

    @RabbitListener(queues = "#{jobs.name}", ackMode = "MANUAL", priority = "10")
    void onPreferred(Message message, Channel channel) {
      preferred.add(new Job(message, channel));
    }
  }

  @BeforeAll
  static void start() {
    context =
        SpringApplication.run(
            Application.class,
            "--spring.main.banner-mode=off",
            "--spring.rabbitmq.addresses=" + System.getenv("AMQP_URL"),
            "--spring.rabbitmq.publisher-confirm-type=correlated",
            "--spring.rabbitmq.publisher-returns=true",
            "--spring.rabbitmq.listener.simple.prefetch=2",
            "--spring.rabbitmq.template.reply-timeout=30s");
    template = context.getBean(RabbitTemplate.class);
    admin = context.getBean(RabbitAdmin.class);
  }

  @AfterAll
  static void stop() {
    context.close();
  }

  @Test
  void adminManagesTopologyAndTemplateUsesIt() throws Exception {
    TopicExchange exchange = new TopicExchange(freshName(), true, true);
    Queue queue = QueueBuilder.durable(freshName()).build();
    admin.declareExchange(exchange);
    admin.declareQueue(queue);
    admin.declareBinding(BindingBuilder.bind(queue).to(exchange).with("order.*"));
    for (String body : List.of("one", "two", "three")) {
      assertNull(send(exchange.getName(), "order.new", body).getReturned());
    }
    assertEquals(3, admin.getQueueInfo(queue.getName()).getMessageCount());
    assertEquals("one", new String(template.receive(queue.getName()).getBody(), UTF_8));
    assertEquals(2, admin.purgeQueue(queue.getName()));
    admin.deleteQueue(queue.getName());
    assertNull(admin.getQueueInfo(queue.getName()));
  }

  @Test
  void unroutableMessageIsReturnedAndConfirmed() throws Exception {
    assertEquals("NO_ROUTE", send("amq.direct", freshName(), "lost").getReturned().getReplyText());
  }

  @Test
  void springRecognisesAMismatchedQueue() {
    String name = admin.declareQueue(QueueBuilder.durable(freshName()).ttl(1000).build());
    Queue changed = QueueBuilder.durable(name).ttl(2000).build();
    AmqpException refusal = assertThrows(AmqpException.class, () -> admin.declareQueue(changed));
    assertTrue(RabbitUtils.isMismatchedQueueArgs(refusal), getRootCause(refusal).toString());
    admin.deleteQueue(name);
  }

  @Test
  void springRecognisesAnExclusiveConsumer() {
    String name = admin.declareQueue().getName();
    ChannelCallback<String> consumeAlone =
        channel -> channel.basicConsume(name, true, "", false, true, null, new DefaultConsumer(channel));
    template.execute(consumeAlone);
    AmqpException refusal = assertThrows(AmqpException.class, () -> template.execute(consumeAlone));
    ShutdownSignalException close = (ShutdownSignalException) getRootCause(refusal);
    assertTrue(RabbitUtils.isExclusiveUseChannelClose(close), close.toString());
  }

  @Test
  void sendAndReceive() {
    Message request = MessageBuilder.withBody("hi".getBytes(UTF_8)).setContentType("text/plain").build();
    Message reply = template.sendAndReceive(queue("requests"), request);
    assertEquals("HI", new String(reply.getBody(), UTF_8));
  }

  @Test
  void preferredListenerFillsFirstAndGetsItsNackBack() throws Exception {
    Listeners listeners = context.getBean(Listeners.class);
    for (String body : List.of("good", "retry", "overflow")) {
      send("", queue("jobs"), body);
    }
    Job good = next(listeners.preferred);
    Job retry = next(listeners.preferred);
    Job overflow = next(listeners.standby);
    assertEquals(List.of("good", "retry", "overflow"), List.of(good.body(), retry.body(), overflow.body()));

    good.channel().basicAck(good.tag(), false);
    overflow.channel().basicAck(overflow.tag(), false);
    retry.channel().basicNack(retry.tag(), false, true);
    Job again = next(listeners.preferred);
    assertEquals("retry", again.body());
    assertTrue(again.message().getMessageProperties().isRedelivered());
    again.channel().basicAck(again.tag(), false);
  }

  /** Publishes a message and waits for its ack. */
  private static CorrelationData send(String exchange, String key, String body) throws Exception {
    CorrelationData data = new CorrelationData();
    template.convertAndSend(exchange, key, body, data);
    assertTrue(data.getFuture().get(30, TimeUnit.SECONDS).ack());
    return data;
  }

  private static String queue(String bean) {
    return context.getBean(bean, Queue.class).getName();
  }

  private static String freshName() {
    return "interop-" + UUID.randomUUID();
  }

  private static <T> T next(BlockingQueue<T> events) throws InterruptedException {
    T event = events.poll(30, TimeUnit.SECONDS);
    assertNotNull(event, "nothing arrived in time");
    return event;
  }
}
