# Redis, two workers, gunicorn and nginx in one container, where only lameduck is root.
# Copy a static lameduck into this folder first.
FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends gunicorn nginx python3-redis redis-server \
 && rm -rf /var/lib/apt/lists/*
RUN install -d -o redis /data
COPY lameduck /usr/local/bin/
COPY app.py worker.py nginx.conf services.toml /app/
WORKDIR /app
EXPOSE 8080
ENTRYPOINT ["lameduck", "--user", "nobody", "--grace", "30s", "--config", "services.toml"]
