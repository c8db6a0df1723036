# The same system as `mnemolog up`, in containers, with Milvus standalone.
#
#   docker compose up --detach --wait
#   docker compose exec service mnemolog keys create --tenant default --agent admin --role admin
#
# `--profile monitoring` adds Prometheus on port 9090 and Grafana on port 3000.
# `secrets` makes every password at the first start. Your own MNEMOLOG_ settings go in `mnemolog.env`.
# It needs Compose 2.24 or newer.
name: mnemolog

x-settings: &settings
  MNEMOLOG_CONFIG: /run/mnemolog/mnemolog.toml  # the passwords, and the URLs that hold one
  MNEMOLOG_KAFKA_SERVERS: kafka:19092
  MNEMOLOG_KAFKA_PUBLIC_SERVERS: 127.0.0.1:9092
  MNEMOLOG_CONNECT_URL: http://connect:8083
  MNEMOLOG_MILVUS_URL: http://milvus:19530

x-own-settings: &own-settings
  - {path: mnemolog.env, required: false}

x-after-secrets: &after-secrets
  secrets: {condition: service_completed_successfully}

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
  env_file: *own-settings
  volumes:
    - home:/var/lib/mnemolog  # the keyring and the archive
    - models:/var/cache/mnemolog
    - app-secrets:/run/mnemolog:ro
  depends_on: &prepared
    prepare: {condition: service_completed_successfully}
    valkey: {condition: service_healthy}

x-worker: &worker
  <<: *mnemolog
  tmpfs: [/tmp]  # so that a restart begins without the ready file
  healthcheck:
    <<: *patience
    test: [CMD, test, -e, /tmp/ready]

services:
  secrets:
    build: {context: ., target: mnemolog}
    user: root
    network_mode: none
    entrypoint: [python, -m, mnemolog.infra.stack.compose, /secrets]
    env_file: *own-settings
    volumes:
      - app-secrets:/secrets/app
      - kafka-secrets:/secrets/kafka
      - connect-secrets:/secrets/connect
      - postgres-secrets:/secrets/postgres
      - valkey-secrets:/secrets/valkey
      - milvus-secrets:/secrets/milvus
      - grafana-secrets:/secrets/grafana

  kafka:
    image: apache/kafka:4.3.2
    restart: unless-stopped
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data", "kafka-secrets:/run/mnemolog:ro"]
    depends_on: *after-secrets
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:SASL_PLAINTEXT,HOST:SASL_PLAINTEXT,CONTROLLER:SASL_PLAINTEXT
      KAFKA_OPTS: -Djava.security.auth.login.config=/run/mnemolog/jaas.conf
      KAFKA_SASL_ENABLED_MECHANISMS: PLAIN
      KAFKA_SASL_MECHANISM_INTER_BROKER_PROTOCOL: PLAIN
      KAFKA_SASL_MECHANISM_CONTROLLER_PROTOCOL: PLAIN
      KAFKA_AUTHORIZER_CLASS_NAME: org.apache.kafka.metadata.authorizer.StandardAuthorizer
      KAFKA_SUPER_USERS: User:mnemolog
      KAFKA_LOG_INITIAL_TASK_DELAY_MS: 300000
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
    volumes:
      - postgres:/var/lib/postgresql
      - postgres-socket:/var/run/postgresql
      - postgres-secrets:/run/mnemolog:ro
    environment:
      POSTGRES_USER: mnemolog
      POSTGRES_DB: mnemolog
      POSTGRES_PASSWORD_FILE: /run/mnemolog/password
    depends_on: *after-secrets
    healthcheck:
      <<: *patience
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mnemolog]

  # Takes the superuser's rights from `mnemolog`. It uses the socket, so it needs no earlier password.
  roles:
    image: postgres:18.6
    command: [psql, --username=mnemolog, --set=ON_ERROR_STOP=1, --set=VERBOSITY=terse, --file=/run/mnemolog/demote.sql]
    volumes: ["postgres-socket:/var/run/postgresql", "postgres-secrets:/run/mnemolog:ro"]
    depends_on:
      postgres: {condition: service_healthy}

  connect:
    build: {context: ., target: connect}
    restart: unless-stopped
    command:
      - sh
      - -c
      - >-
        export DEBEZIUM_POSTGRES_PASSWORD="$$(cat /run/mnemolog/postgres-password)" &&
        exec /opt/kafka/bin/connect-distributed.sh /run/mnemolog/worker.properties
    volumes: ["connect-secrets:/run/mnemolog:ro"]
    environment:
      KAFKA_OPTS: -Djava.security.auth.login.config=/run/mnemolog/jaas.conf
      KAFKA_HEAP_OPTS: -Xmx512m
    depends_on:
      kafka: {condition: service_healthy}
      roles: {condition: service_completed_successfully}
    healthcheck:
      <<: *patience
      test: [CMD, nc, -z, 127.0.0.1, "8083"]

  valkey:
    image: valkey/valkey:9.1.0
    restart: unless-stopped
    command: [valkey-server, /run/mnemolog/valkey.conf]
    volumes: ["valkey-secrets:/run/mnemolog:ro"]
    depends_on: *after-secrets
    healthcheck:
      <<: *patience
      test: [CMD-SHELL, "valkey-cli ping 2>&1 | grep -q NOAUTH"]

  # Milvus can fail to start on the etcd that it embeds, after an unclean stop. This one takes no password,
  # so it is on a network that only Milvus has.
  etcd:
    image: quay.io/coreos/etcd:v3.5.25
    restart: unless-stopped
    command:
      - etcd
      - --data-dir=/etcd
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      - --auto-compaction-mode=revision
      - --auto-compaction-retention=1000
    networks: [etcd]
    volumes: ["etcd:/etcd"]
    healthcheck:
      <<: *patience
      test: [CMD, etcdctl, endpoint, health]

  # The image runs as `milvus`, and a new volume may be root's.
  milvus-volume:
    image: &milvus milvusdb/milvus:v3.0.5
    user: root
    network_mode: none
    entrypoint: [chown, "milvus:milvus", /var/lib/milvus]
    volumes: ["vectors:/var/lib/milvus"]

  milvus:
    image: *milvus
    restart: unless-stopped
    command:
      - sh
      - -c
      - export COMMON_SECURITY_DEFAULTROOTPASSWORD="$$(cat /run/mnemolog/password)" && exec milvus run standalone
    security_opt: ["seccomp:unconfined"]
    volumes: ["vectors:/var/lib/milvus", "milvus-secrets:/run/mnemolog:ro"]
    networks: [default, etcd]
    depends_on:
      <<: *after-secrets
      milvus-volume: {condition: service_completed_successfully}
      etcd: {condition: service_healthy}
    environment:
      DEPLOY_MODE: STANDALONE
      COMMON_STORAGETYPE: local
      COMMON_SECURITY_AUTHORIZATIONENABLED: "true"
      ETCD_ENDPOINTS: etcd:2379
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
    depends_on:
      <<: *prepared
      milvus: {condition: service_healthy}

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
      - grafana-secrets:/run/mnemolog:ro
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/mnemolog/password
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    depends_on:
      <<: *after-secrets
      prometheus: {condition: service_started}
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

networks:
  etcd: {internal: true}

volumes:
  kafka:
  postgres:
  postgres-socket:
  vectors:
  etcd:
  home:
  models:
  prometheus:
  app-secrets:
  kafka-secrets:
  connect-secrets:
  postgres-secrets:
  valkey-secrets:
  milvus-secrets:
  grafana-secrets:
