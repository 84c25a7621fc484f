# The image holds /usr/local/bin/lameduck and /server, which listens on 8080.
services:
  web:
    image: web
    entrypoint:
      - lameduck
      - --grace=30s
      - --health-listen=:8081
      - --ready-check=tcp:8080
      - --pre-stop-delay=5s
      - --drain
      - --
    command: [/server]
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, lameduck, --probe, "http://localhost:8081/readyz"]
      interval: 2s
      retries: 1
