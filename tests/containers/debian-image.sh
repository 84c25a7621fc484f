#!/usr/bin/env bash
# Prints the tag of an image with the servers that the tests stop, and first builds it from
# Debian's packages if it is missing. Needs root, mmdebstrap and Docker.
set -euo pipefail

packages=apache2,celery,cron,gunicorn,haproxy,nginx,nodejs,npm,php-fpm,postgresql,python3-redis
packages+=,redis-server,supervisor,uwsgi-core,uwsgi-plugin-python3
packages+=,dovecot-imapd,lighttpd,mariadb-server,opendoas,pgbouncer,puma,ruby-sidekiq,ruby-webrick
packages+=,ruby-sd-notify,squid,tini,tomcat10,webhook
exec "$(dirname "$0")/bootstrap-image.sh" lameduck-test-debian apt "$packages"
