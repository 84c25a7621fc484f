#!/usr/bin/env bash
# Builds what users download, into dist/.
#
#   packaging/build.sh static    dist/lameduck-linux-x86_64
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
dist=$root/dist
build=$root/target/packaging
# Toolchains, which outlive a checkout.
work=${XDG_CACHE_HOME:-$HOME/.cache}/lameduck-packaging
declare -A DEB_ARCH=([x86_64]=amd64 [aarch64]=arm64)

need() {
  local program
  for program; do
    command -v "$program" >/dev/null || {
      echo "$0: $program is needed and was not found; see docs/packaging.md" >&2
      exit 1
    }
  done
}

cd "$root"
mkdir -p "$dist" "$work"
source packaging/lib/static.sh

case ${1-} in
  static) build_static x86_64 ;;
  arm) build_static aarch64 ;;
  *)
    echo "usage: $0 [static]" >&2
    exit 1
    ;;
esac
