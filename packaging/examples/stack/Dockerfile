# nginx, gunicorn, Redis, two workers, a migration and a scheduled job. Only lameduck is root.
# Copy a static lameduck into this folder first.
FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends gunicorn nginx python3-redis redis-server \
 && rm -rf /var/lib/apt/lists/*
RUN install -d -o redis /data
COPY lameduck /usr/local/bin/lameduck
COPY app.py worker.py nginx.conf services.toml /app/
WORKDIR /app
EXPOSE 8080
ENTRYPOINT ["lameduck", "--user", "nobody", "--config", "services.toml"]
