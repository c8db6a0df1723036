<!-- Connect's plugin folder. After a change, run `python -m mnemolog.infra.stack.relock`. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>mnemolog</groupId>
  <artifactId>debezium</artifactId>
  <version>1</version>
  <dependencies>
    <dependency><groupId>io.debezium</groupId><artifactId>debezium-connector-postgres</artifactId><version>3.7.1.Final</version></dependency>
  </dependencies>
</project>
