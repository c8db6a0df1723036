# The same system as `mnemolog up`, in containers, with Milvus standalone.
#
#   docker compose up --detach --wait
#   docker compose exec service mnemolog keys create --tenant default --agent admin --role admin
#
# `--profile monitoring` adds Prometheus on port 9090 and Grafana on port 3000.
# Put POSTGRES_PASSWORD and VALKEY_PASSWORD (letters and digits) in `.env` before the first start.
name: mnemolog

x-settings: &settings
  MNEMOLOG_KAFKA_SERVERS: kafka:19092
  MNEMOLOG_KAFKA_PUBLIC_SERVERS: 127.0.0.1:9092
  MNEMOLOG_POSTGRES_URL: postgresql://mnemolog:${POSTGRES_PASSWORD:-mnemolog}@postgres:5432/mnemolog
  MNEMOLOG_CONNECT_URL: http://connect:8083
  MNEMOLOG_VALKEY_URL: valkey://:${VALKEY_PASSWORD:-mnemolog}@valkey:6379/0
  MNEMOLOG_MILVUS_URL: http://milvus:19530
  MNEMOLOG_SERVICE_HOST: 0.0.0.0  # inside the container

x-patience: &patience
  interval: 5s
  timeout: 10s
  retries: 12
  start_period: 10m

x-mnemolog: &mnemolog
  build: {context: ., target: mnemolog}
  init: true
  restart: unless-stopped
  environment: *settings
  volumes:
    - home:/var/lib/mnemolog  # the keyring and the archive
    - models:/var/cache/mnemolog
  depends_on:
    prepare: {condition: service_completed_successfully}
    valkey: {condition: service_healthy}
    milvus: {condition: service_healthy}

x-worker: &worker
  <<: *mnemolog
  tmpfs: [/tmp]  # so that a restart begins without the ready file
  healthcheck:
    <<: *patience
    test: [CMD, test, -e, /tmp/ready]

services:
  kafka:
    image: apache/kafka:4.3.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_OFFSETS_RETENTION_MINUTES: 525600
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_GROUP_MIN_SESSION_TIMEOUT_MS: 1000
    healthcheck:
      <<: *patience
      test: [CMD, nc, -z, kafka, "19092"]

  postgres:
    image: postgres:18.6
    restart: unless-stopped
    command:
      - postgres
      - --wal_level=logical
      - --jit=off
      - --log_min_error_statement=panic
      - --log_error_verbosity=terse
    shm_size: 256mb
    volumes: ["postgres:/var/lib/postgresql"]
    environment:
      POSTGRES_USER: mnemolog
      POSTGRES_DB: mnemolog
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-mnemolog}
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mnemolog]

  connect:
    build: {context: ., target: connect}
    restart: unless-stopped
    configs:
      - {source: connect, target: /opt/connect.properties}
    environment:
      DEBEZIUM_POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-mnemolog}
      KAFKA_HEAP_OPTS: -Xmx512m
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8083/health"]

  valkey:
    image: valkey/valkey:9.1.0
    restart: unless-stopped
    # A cache: nothing of it reaches a disk.
    command:
      [valkey-server, --requirepass, "${VALKEY_PASSWORD:-mnemolog}", --save, "", --appendonly, "no",
       --maxmemory, 256mb, --maxmemory-policy, allkeys-lru]
    environment:
      VALKEY_PASSWORD: ${VALKEY_PASSWORD:-mnemolog}
    healthcheck:
      <<: *patience
      test: [CMD-SHELL, 'valkey-cli --no-auth-warning -a "$$VALKEY_PASSWORD" ping | grep -q PONG']

  milvus:
    image: milvusdb/milvus:v2.6.19
    restart: unless-stopped
    command: [milvus, run, standalone]
    security_opt: ["seccomp:unconfined"]
    volumes: ["milvus:/var/lib/milvus"]
    configs:
      - {source: etcd, target: /milvus/configs/etcd.yaml}
    environment:
      DEPLOY_MODE: STANDALONE
      COMMON_STORAGETYPE: local
      ETCD_USE_EMBED: "true"
      ETCD_DATA_DIR: /var/lib/milvus/etcd
      ETCD_CONFIG_PATH: /milvus/configs/etcd.yaml
    healthcheck:
      <<: *patience
      test: [CMD, curl, -fs, "http://127.0.0.1:9091/healthz"]

  prepare:
    <<: *mnemolog
    command: [prepare]
    restart: "no"
    depends_on:
      kafka: {condition: service_healthy}
      postgres: {condition: service_healthy}
      connect: {condition: service_healthy}

  ingest:
    <<: *worker
    command: [worker, ingest, --ready-file, /tmp/ready, --metrics-port, "9420"]

  embed:
    <<: *worker
    command: [worker, embed, --ready-file, /tmp/ready, --metrics-port, "9420"]

  sinks:
    <<: *worker
    command:
      [worker, milvus, cache, erasure, archive, audit, check, upkeep, distil,
       --ready-file, /tmp/ready, --metrics-port, "9420"]

  service:
    <<: *mnemolog
    command: [serve, --metrics-port, "9420"]
    ports: ["127.0.0.1:8420:8420"]
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8420/readyz')"]

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./infra/monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./infra/monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.1.1
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./infra/monitoring/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./infra/monitoring/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
    environment:
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    depends_on: [prometheus]
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

configs:
  connect:
    content: |
      bootstrap.servers=kafka:19092
      listeners=http://0.0.0.0:8083
      rest.advertised.host.name=connect
      group.id=mnemolog.connect
      config.storage.topic=mnemolog.connect-config
      offset.storage.topic=mnemolog.connect-offset
      status.storage.topic=mnemolog.connect-status
      config.storage.replication.factor=-1
      offset.storage.replication.factor=-1
      status.storage.replication.factor=-1
      offset.flush.interval.ms=5000
      scheduled.rebalance.max.delay.ms=0
      key.converter=org.apache.kafka.connect.storage.StringConverter
      value.converter=org.apache.kafka.connect.json.JsonConverter
      plugin.path=/opt/plugins
      plugin.discovery=service_load
      config.providers=env
      config.providers.env.class=org.apache.kafka.common.config.provider.EnvVarConfigProvider
      config.providers.env.param.allowlist.pattern=DEBEZIUM_POSTGRES_PASSWORD
  etcd:
    content: |
      listen-client-urls: http://127.0.0.1:2379
      advertise-client-urls: http://127.0.0.1:2379
      auto-compaction-mode: revision
      auto-compaction-retention: "1000"

volumes:
  kafka:
  postgres:
  milvus:
  home:
  models:
  prometheus:
