#!/usr/bin/env bash
# Prints the tag of an image that has only what the source packages need to build, and first makes
# it from Debian's packages if it is missing. Needs root, mmdebstrap and Docker.
set -euo pipefail

packages=cargo-web,debhelper,procps,rpm,rustc-web
tag=lameduck-test-builder:$(cksum <<<"$packages" | cut -d' ' -f1)

if ! docker image inspect "$tag" >/dev/null 2>&1; then
  root=$(mktemp --suffix=.tar)
  trap 'rm -f "$root"' EXIT
  mmdebstrap --quiet --variant=buildd --include="$packages" bookworm "$root" >&2
  docker import "$root" "$tag" >&2
fi
echo "$tag"
