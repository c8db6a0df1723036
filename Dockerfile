# The default target is mnemolog itself: the service, the workers and the command line.
# The target `connect` is Apache's Kafka image plus the Debezium jars that the local stack runs.

FROM maven:3.9.11-eclipse-temurin-21 AS debezium
COPY infra/stack/data/debezium.pom.xml infra/stack/data/lock.json /build/
WORKDIR /build
RUN mvn -q -B -f debezium.pom.xml org.apache.maven.plugins:maven-dependency-plugin:3.7.0:copy-dependencies \
        -DincludeScope=runtime -Dmdep.useRepositoryLayout=true -DoutputDirectory=jars \
    && sed -nE '/^"plugins\/debezium"/,/^]/s/.*"path": "([^"]+)".*"sha256": "([^"]+)".*/\2  jars\/\1/p' lock.json > sums \
    && sha256sum --check --strict --quiet sums \
    && mkdir plugin && cut -d' ' -f3 sums | xargs cp -t plugin

FROM apache/kafka:4.3.2 AS connect
COPY --from=debezium /build/plugin /opt/plugins/debezium

# With a compiler, since Faust has no wheel for ARM.
FROM python:3.11.13-bookworm AS build
COPY requirements/server.txt requirements/extras.txt /
RUN python -m venv /opt/mnemolog \
    && /opt/mnemolog/bin/pip install --no-cache-dir --require-hashes --no-deps -r /server.txt -r /extras.txt
COPY . /source
RUN /opt/mnemolog/bin/pip install --no-cache-dir --no-deps /source

FROM python:3.11.13-slim-bookworm AS mnemolog
COPY --from=build /opt/mnemolog /opt/mnemolog
RUN useradd --system --uid 10001 --create-home mnemolog \
    && install -d -o mnemolog -m 700 /var/lib/mnemolog /var/cache/mnemolog
USER mnemolog
ENV PATH=/opt/mnemolog/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    ORT_DISABLE_TELEMETRY=1 \
    MNEMOLOG_SERVICE_HOST=0.0.0.0 \
    MNEMOLOG_HOME=/var/lib/mnemolog \
    MNEMOLOG_CACHE=/var/cache/mnemolog
EXPOSE 8420
ENTRYPOINT ["mnemolog"]
CMD ["serve"]
