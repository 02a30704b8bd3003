# POSTGRES_PASSWORD=… docker compose -f docker/compose.yaml up --build --scale worker=3
name: youfeed

x-youfeed: &youfeed
  build:
    context: ..
    dockerfile: docker/Dockerfile
  init: true
  restart: unless-stopped
  # A drain waits for requests that are out, for up to YOUFEED_TIMEOUT.
  stop_grace_period: 45s
  depends_on:
    postgres:
      condition: service_healthy
  # One data folder for all, so that every worker signs with the key that the API publishes.
  volumes: ["data:/data"]
  environment:
    YOUFEED_DATABASE_URL: postgresql://youfeed@postgres/youfeed
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    YOUFEED_CONTACT: ${YOUFEED_CONTACT:-}
    YOUFEED_PUBLIC_URL: ${YOUFEED_PUBLIC_URL:-}
    YOUFEED_SIGNATURE_AGENT: ${YOUFEED_SIGNATURE_AGENT:-}
    YOUFEED_API_TOKEN: ${YOUFEED_API_TOKEN:-}

services:
  api:
    <<: *youfeed
    command: [run, --api-only]
    ports: ["127.0.0.1:8080:8080"]

  worker:
    <<: *youfeed
    command: [run, --workers-only]

  postgres:
    image: postgres:18
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    shm_size: 256mb
    environment:
      POSTGRES_USER: youfeed
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=youfeed]
      interval: 5s
      retries: 20

volumes:
  data:
  postgres:
