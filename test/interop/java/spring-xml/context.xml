<?xml version="1.0" encoding="UTF-8"?>
<beans xmlns="http://www.springframework.org/schema/beans"
       xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xmlns:rabbit="http://www.springframework.org/schema/rabbit"
       xsi:schemaLocation="
         http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
         http://www.springframework.org/schema/rabbit http://www.springframework.org/schema/rabbit/spring-rabbit.xsd">

  <bean id="url" class="java.net.URI">
    <constructor-arg value="#{systemEnvironment.AMQP_URL}"/>
  </bean>
  <rabbit:connection-factory id="connectionFactory" host="#{url.host}" port="#{url.port}"
      username="#{url.userInfo.split(':')[0]}" password="#{url.userInfo.split(':')[1]}"
      virtual-host="#{url.path.length() > 1 ? url.path.substring(1) : '/'}"
      publisher-confirms="true" publisher-returns="true"/>
  <rabbit:admin id="admin" connection-factory="connectionFactory"/>
  <rabbit:template id="template" connection-factory="connectionFactory" exchange="interop.spring-xml"
      reply-timeout="30000" receive-timeout="30000"/>

  <!-- A channel cannot have both confirms and transactions. -->
  <rabbit:connection-factory id="plainConnectionFactory" connection-factory="client"/>
  <bean id="client" factory-bean="connectionFactory" factory-method="getRabbitConnectionFactory"/>
  <rabbit:template id="transactedTemplate" connection-factory="plainConnectionFactory"
      exchange="interop.spring-xml" channel-transacted="true"/>

  <rabbit:queue id="mailbox"/>
  <rabbit:queue id="ledger"/>
  <rabbit:queue id="requests"/>
  <rabbit:queue id="rejects"/>
  <rabbit:queue id="jobs">
    <rabbit:queue-arguments>
      <entry key="x-dead-letter-exchange" value="interop.spring-xml"/>
      <entry key="x-dead-letter-routing-key" value="rejected"/>
    </rabbit:queue-arguments>
  </rabbit:queue>

  <rabbit:topic-exchange name="interop.spring-xml" durable="false" auto-delete="true">
    <rabbit:bindings>
      <rabbit:binding queue="mailbox" pattern="mail.#"/>
      <rabbit:binding queue="ledger" pattern="entry"/>
      <rabbit:binding queue="requests" pattern="shout"/>
      <rabbit:binding queue="jobs" pattern="job"/>
      <rabbit:binding queue="rejects" pattern="rejected"/>
    </rabbit:bindings>
  </rabbit:topic-exchange>

  <bean id="shouter" class="SpringXmlTest$Shouter"/>
  <rabbit:listener-container connection-factory="connectionFactory" concurrency="2">
    <rabbit:listener queues="requests" ref="shouter" method="shout"/>
  </rabbit:listener-container>

  <bean id="preferred" class="SpringXmlTest$Worker"/>
  <bean id="standby" class="SpringXmlTest$Worker"/>
  <rabbit:listener-container connection-factory="connectionFactory" acknowledge="manual" prefetch="2">
    <rabbit:listener queues="jobs" ref="standby" priority="1"/>
    <rabbit:listener queues="jobs" ref="preferred" priority="10"/>
  </rabbit:listener-container>
</beans>
