<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>leveret.interop</groupId>
  <artifactId>spring-xml</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.springframework.amqp</groupId>
      <artifactId>spring-rabbit</artifactId>
      <version>2.0.14.RELEASE</version>
    </dependency>
  </dependencies>
</project>
