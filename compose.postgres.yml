# Postgres in the place of Redis. Set POSTGRES_PASSWORD in .env, to letters and digits, and then:
# docker compose -f compose.yml -f compose.postgres.yml up --build
x-sayso: &sayso
  environment:
    REDIS_URL: ""
    SAYSO_DATABASE_URL: postgres://sayso:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/sayso
  depends_on: !override
    postgres: { condition: service_healthy }

services:
  web: *sayso
  worker: *sayso
  redis:
    profiles: [unused]
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: sayso
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username sayso
      interval: 2s
    restart: unless-stopped

volumes:
  postgres:
