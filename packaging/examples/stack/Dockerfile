# Redis, a set-up step, gunicorn and nginx in one container that is not root.
# Copy a static lameduck into this folder first.
FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends gunicorn nginx python3-redis redis-server \
 && rm -rf /var/lib/apt/lists/*
RUN install -d -o nobody /data
COPY lameduck /usr/local/bin/
COPY app.py nginx.conf services.toml /app/
WORKDIR /app
USER nobody
EXPOSE 8080
ENTRYPOINT ["lameduck", "--grace", "30s", "--config", "services.toml"]
