#!/usr/bin/env bash
# Prints the tag of an image with the servers that the tests stop, and first builds it from
# Debian's packages if it is missing. Needs root, mmdebstrap and Docker.
set -euo pipefail

packages=apache2,celery,cron,gunicorn,haproxy,nginx,nodejs,npm,php-fpm,postgresql,python3-redis
packages+=,redis-server,supervisor,uwsgi-core,uwsgi-plugin-python3
packages+=,dovecot-imapd,lighttpd,mariadb-server,opendoas,pgbouncer,puma,ruby-sidekiq,ruby-webrick
packages+=,ruby-sd-notify,squid,tini,tomcat10,webhook
tag=lameduck-test-debian:$(cksum <<<"$packages" | cut -d' ' -f1)

if ! docker image inspect "$tag" >/dev/null 2>&1; then
  root=$(mktemp --suffix=.tar)
  trap 'rm -f "$root"' EXIT
  mmdebstrap --quiet --variant=apt --include="$packages" bookworm "$root" >&2
  docker import "$root" "$tag" >&2
fi
echo "$tag"
