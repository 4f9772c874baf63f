# A cluster on one machine. See docs/deployment.md.
name: retinue

x-retinue: &retinue
  build: {context: .., dockerfile: deploy/Dockerfile}
  init: true
  restart: unless-stopped
  stop_grace_period: 30s # longer than --drain
  volumes: ["${TEAM:?Set TEAM to the absolute path of the folder with your team}:/team:ro"]
  env_file: [{path: "${TEAM}/.env", required: false}]
  depends_on:
    postgres: {condition: service_healthy}
    temporal: {condition: service_healthy}

x-cluster: &cluster
  RETINUE_ENGINE: temporal
  RETINUE_STORE: postgresql://retinue@postgres:5432/retinue
  PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
  TEMPORAL_ADDRESS: temporal:7233

services:
  server:
    <<: *retinue
    command: [serve, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *cluster
      RETINUE_TOKENS: ${RETINUE_TOKENS:?Set RETINUE_TOKENS to NAME:TOKEN}
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen("http://127.0.0.1:8000/ready", timeout=9)
      interval: 10s
      start_period: 30s

  worker:
    <<: *retinue
    command: [worker]
    environment: *cluster

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: retinue
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD}
    volumes: ["runs:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the image's first start has a server that listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, retinue]
      interval: 2s
      retries: 30

  # The development server, in memory: Temporal holds nothing that PostgreSQL cannot tell it again.
  temporal:
    image: temporalio/temporal:1.9.1
    restart: unless-stopped
    command:
      - server
      - start-dev
      - --ip=0.0.0.0
      - --headless
      - --dynamic-config-value=history.transferProcessorMaxPollRPS=2000
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace, default]
      interval: 2s
      retries: 30

volumes:
  runs:
