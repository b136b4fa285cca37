# On Redis. For Postgres instead: docker compose -f compose.yml -f compose.postgres.yml up
x-sayso: &sayso
  build: .
  env_file: .env
  environment:
    REDIS_URL: redis://redis:6379/0
    SAYSO_DATA: /data
    HOST: 0.0.0.0
    PORT: "3000"
  volumes: ["data:/data"]
  depends_on:
    redis: { condition: service_healthy }
  restart: unless-stopped
  stop_grace_period: 130s # Longer than a tool call may take.

services:
  web:
    <<: *sayso
    command: sayso run --role web
    ports: ["127.0.0.1:3000:3000"]
  worker:
    <<: *sayso
    command: sayso run --role worker
  redis:
    image: redis:7
    command: redis-server --appendonly yes --appendfsync always --maxmemory-policy noeviction
    volumes: ["redis:/data"]
    healthcheck:
      test: redis-cli ping | grep PONG
      interval: 2s
    restart: unless-stopped

volumes:
  data:
  redis:
