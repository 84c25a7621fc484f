#!/usr/bin/env bash
# Prints the tag of an image that has only what the source packages need to build, and first makes
# it from Debian's packages if it is missing. Needs root, mmdebstrap and Docker.
set -euo pipefail

packages=cargo-web,debhelper,procps,rpm,rustc-web
exec "$(dirname "$0")/../../tests/containers/bootstrap-image.sh" lameduck-test-builder buildd "$packages"
