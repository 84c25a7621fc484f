#!/usr/bin/env bash
# Usage: bootstrap-image.sh NAME VARIANT PACKAGES [SUITE]
# Prints the tag of an image with those Debian packages, and first builds it if it is missing.
# Needs root, mmdebstrap and Docker.
set -euo pipefail

name=$1 variant=$2 packages=$3 suite=${4:-bookworm}
tag=$name:$(cksum <<<"$packages" | cut -d' ' -f1)

if ! docker image inspect "$tag" >/dev/null 2>&1; then
  root=$(mktemp --suffix=.tar)
  trap 'rm -f "$root"' EXIT
  mmdebstrap --quiet --variant="$variant" --include="$packages" "$suite" "$root" >&2
  docker import "$root" "$tag" >&2
fi
echo "$tag"
