# PostgreSQL, two gateway replicas behind nginx, and the example skills. See docs/reference/deploying.md.
name: ostiary

x-confined: &confined
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']
  logging: { driver: local }

x-gateway: &gateway
  <<: *confined
  build: .
  environment:
    DATABASE_URL: postgres://ostiary@postgres:5432/ostiary
    # Apart from the URL, so that it needs no escaping.
    PGPASSWORD: ${POSTGRES_PASSWORD:?put it in .env, from openssl rand -hex 32}
    OSTIARY_SECRET: ${OSTIARY_SECRET:?put it in .env, from openssl rand -hex 32}
    OSTIARY_ADMIN_HOST: 0.0.0.0
    PUBLIC_URL: ${PUBLIC_URL:-http://127.0.0.1:8080}
    EXAMPLES_URL: http://examples:9001
  volumes:
    # ostiary.yaml and its lock. With a mount of one file, a reload would miss a new version.
    - ./deploy:/etc/ostiary:ro
  # shutdownGrace, and 15 s to save the last calls and close.
  stop_grace_period: 80s
  depends_on:
    postgres: { condition: service_healthy }
    examples: { condition: service_started }

services:
  proxy:
    <<: *confined
    image: nginx:1.30-alpine
    user: nginx
    ports:
      # Plain HTTP, so it stays on loopback until something in front adds TLS.
      - ${PUBLIC_ADDRESS:-127.0.0.1:8080}:8080
    volumes:
      - ./deploy/nginx.conf:/etc/nginx/nginx.conf:ro
    stop_grace_period: 80s
    depends_on:
      # nginx looks up the replicas' addresses when it starts, and a new container may get another.
      gateway-1: { condition: service_healthy, restart: true }
      gateway-2: { condition: service_healthy, restart: true }

  # Either admin listener manages both replicas. Each has its own /metrics.
  gateway-1:
    <<: *gateway
    ports: ['127.0.0.1:8081:8081']

  gateway-2:
    <<: *gateway
    ports: ['127.0.0.1:8082:8081']

  examples:
    <<: *confined
    build:
      context: .
      dockerfile: deploy/examples.Dockerfile

  postgres:
    image: postgres:17-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: ostiary
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env, from openssl rand -hex 32}
    volumes:
      - postgres:/var/lib/postgresql/data
    shm_size: 256m
    logging: { driver: local }
    healthcheck:
      # Over TCP, which the temporary server that sets up a new volume does not answer.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=ostiary]
      interval: 2s
      retries: 30

volumes:
  postgres:
