#!/usr/bin/env bash
# Builds what users download, into dist/. docs/packaging.md lists what it needs.
#
#   packaging/build.sh           binaries, packages, images and checksums, for both architectures
#   packaging/build.sh static    only dist/lameduck-linux-x86_64
set -euo pipefail
umask 022

root=$(cd "$(dirname "$0")/.." && pwd -P)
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
source packaging/lib/static.sh
source packaging/lib/files.sh
source packaging/lib/packages.sh

build_everything() {
  need git dpkg-deb rpmbuild umoci jq
  version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
  maintainer=${MAINTAINER:-$(git log -1 --format='%an <%ae>')}
  SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
  export SOURCE_DATE_EPOCH
  stage=$(mktemp -d)
  trap 'rm -rf "$stage"' EXIT
  # Files of another version must not end up in the checksums.
  rm -f "$dist"/lameduck[-_]* "$dist/SHA256SUMS"

  local arch
  for arch in x86_64 aarch64; do build_static "$arch"; done
  third_party_licences >"$dist/THIRD-PARTY-LICENSES"
  for arch in x86_64 aarch64; do
    build_deb "$arch"
    build_rpm "$arch"
    build_image "$arch"
  done
  (cd "$dist" && sha256sum lameduck[-_]* THIRD-PARTY-LICENSES | tee SHA256SUMS)
}

mkdir -p "$dist" "$work"
case $* in
  "") build_everything ;;
  static) build_static x86_64 ;;
  *)
    echo "usage: $0 [static]" >&2
    exit 1
    ;;
esac
