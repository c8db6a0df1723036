<!-- The class path of the broker and of Connect. After a change, run `python -m mnemolog.infra.stack.relock`. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>mnemolog</groupId>
  <artifactId>kafka</artifactId>
  <version>1</version>
  <properties><kafka>4.3.2</kafka></properties>
  <dependencies>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>${kafka}</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>connect-runtime</artifactId><version>${kafka}</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>connect-json</artifactId><version>${kafka}</version></dependency>
    <dependency><groupId>org.apache.kafka</groupId><artifactId>connect-transforms</artifactId><version>${kafka}</version></dependency>
    <!-- The newest that Maven Central has. -->
    <dependency><groupId>org.apache.kafka</groupId><artifactId>connect-basic-auth-extension</artifactId><version>4.3.1</version></dependency>
    <dependency><groupId>org.apache.logging.log4j</groupId><artifactId>log4j-slf4j-impl</artifactId><version>2.25.5</version></dependency>
  </dependencies>
</project>
