# PostgreSQL and two hosts on one machine. See docs/deploying.md.
name: wakeful

x-host: &host
  build:
    context: ..
    dockerfile: deploy/Containerfile
  environment:
    WAKEFUL_DATABASE_URL: postgresql://wakeful:${POSTGRES_PASSWORD:?put it in .env}@database/wakeful
    WAKEFUL_FLEET_KEY: ${WAKEFUL_FLEET_KEY:?put it in .env}
    WAKEFUL_MODEL: ${WAKEFUL_MODEL:-}
    TZ: ${TZ:-UTC}
  depends_on:
    database:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 45s # Longer than shutdown_grace, which live runs get.

services:
  database:
    image: docker.io/library/postgres:17
    environment:
      POSTGRES_USER: wakeful
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that sets up a new volume answers on its socket too early.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=wakeful"]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  one:
    <<: *host
    ports: ["127.0.0.1:7411:7411"]
    volumes: ["one:/var/lib/wakeful", "work:/work"]

  two:
    <<: *host
    command: ["serve", "--bind", "0.0.0.0", "--port", "7412"]
    ports: ["127.0.0.1:7412:7412"]
    volumes: ["two:/var/lib/wakeful", "work:/work"]

volumes:
  database:
  one:
  two:
  work:
