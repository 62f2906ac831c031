# Redis, workers, the gateway and the archive on one machine:
#
#   echo "REDIS_PASSWORD=$(openssl rand -hex 24)" > .env
#   docker compose up --detach --build --scale worker=3
#   docker compose exec gateway hookbus token create billing-agent
#
# The password goes into a URL, so keep to letters and digits. POLICY_DIR names the folder that holds
# your hooks.yaml. Ports are published on loopback only.
name: hookbus

x-hookbus: &hookbus
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 45s # to finish what is in hand
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  environment: &bus
    HOOKBUS_URL: redis://:${REDIS_PASSWORD:?Set it in .env}@redis:6379/0
  depends_on:
    redis: {condition: service_healthy}

services:
  redis:
    image: redis:8-alpine
    restart: unless-stopped
    command:
      - redis-server
      - --appendonly
      - "yes"
      - --appendfsync
      - everysec
      - --maxmemory
      - ${REDIS_MAXMEMORY:-5gb} # fits the default limits; raise it if you raise them
      - --maxmemory-policy
      - noeviction
      - --requirepass
      - ${REDIS_PASSWORD:?Set it in .env}
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?Set it in .env}
    ports: ["127.0.0.1:${REDIS_PORT:-6379}:6379"]
    volumes: [redis-data:/data]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      timeout: 2s
      retries: 5
      start_period: 2m # loading a large AOF takes a while

  worker:
    <<: *hookbus
    command: [worker, /policy/hooks.yaml, --processes, "2"]
    environment: # all optional, from .env; docs/monitoring.md explains them
      <<: *bus
      HOOKBUS_ALERT_URL: ${ALERT_URL:-}
      HOOKBUS_ALERT_SECRET: ${ALERT_SECRET:-}
      HOOKBUS_ALERT_LINK: ${ALERT_LINK:-}
      HOOKBUS_ALERT_TEAM: ${ALERT_TEAM:-}
      OTEL_EXPORTER_OTLP_ENDPOINT: ${OTLP_ENDPOINT:-}
    # The folder, not the file: an editor replaces a file, and its mount would keep showing the old one.
    volumes: ["${POLICY_DIR:-./examples/policy}:/policy:ro"]

  gateway:
    <<: *hookbus
    command: [gateway, --host, 0.0.0.0, --port, "8750"]
    ports: ["127.0.0.1:${GATEWAY_PORT:-8750}:8750"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8750/healthz')"]
      interval: 10s
      timeout: 5s

  archive:
    <<: *hookbus
    command: [archive, /archive, --retention, "${ARCHIVE_RETENTION:-365d}"]
    volumes: [archive:/archive]

volumes:
  archive:
  redis-data:
