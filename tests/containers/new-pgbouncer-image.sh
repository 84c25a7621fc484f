#!/usr/bin/env bash
# Prints the tag of an image with PgBouncer 1.23 or later, and first builds it from Debian's
# packages if it is missing. Needs root, mmdebstrap and Docker.
set -euo pipefail

exec "$(dirname "$0")/bootstrap-image.sh" lameduck-test-pgbouncer apt pgbouncer,postgresql,tini trixie
