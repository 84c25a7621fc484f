#!/usr/bin/env bash
# Builds what users download, into dist/. docs/packaging.md lists what it needs.
#
#   packaging/build.sh           everything, for both architectures, with checksums
#   packaging/build.sh source    only the release tarball and the source packages
#   packaging/build.sh static    only dist/lameduck-linux-x86_64
set -euo pipefail
shopt -s inherit_errexit
umask 022

root=$(cd "$(dirname "$0")/.." && pwd -P)
dist=$root/dist
build=$root/target/packaging
# Toolchains, which outlive a checkout.
work=${XDG_CACHE_HOME:-$HOME/.cache}/lameduck-packaging
declare -A DEB_ARCH=([x86_64]=amd64 [aarch64]=arm64)

fail() {
  echo "$0: $*" >&2
  exit 1
}

need() {
  local program
  for program; do
    command -v "$program" >/dev/null || fail "$program is needed and was not found; see docs/packaging.md"
  done
}

cd "$root"
source packaging/lib/static.sh
source packaging/lib/crates.sh
source packaging/lib/licences.sh
source packaging/lib/source.sh
source packaging/lib/packages.sh

build_source() {
  need git dpkg-source rpmbuild jq xz
  version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
  licence=$(binary_licence)
  SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
  export SOURCE_DATE_EPOCH
  stage=$(mktemp -d)
  trap 'rm -rf "$stage"' EXIT
  tree=$stage/lameduck-$version

  check_recipes
  build_tarball
  build_debian_source
  build_rpm_source
  build_apkbuild
}

build_everything() {
  need dpkg-deb python3 umoci
  maintainer=${MAINTAINER:-$(git log -1 --format='%an <%ae>')}
  # Files of another version must not end up in the checksums.
  rm -f "$dist"/lameduck[-_]* "$dist/SHA256SUMS"
  build_source

  local arch
  for arch in x86_64 aarch64; do build_static "$arch"; done
  musl_licence | cat "$tree/THIRD-PARTY-LICENSES" - >"$dist/THIRD-PARTY-LICENSES"
  for arch in x86_64 aarch64; do
    build_deb "$arch"
    build_rpm "$arch"
    build_apk "$arch"
    build_image "$arch"
  done
  (cd "$dist" && sha256sum lameduck[-_]* APKBUILD THIRD-PARTY-LICENSES | tee SHA256SUMS)
}

mkdir -p "$dist" "$work"
case $* in
  "") build_everything ;;
  source) build_source ;;
  static) build_static x86_64 ;;
  *)
    echo "usage: $0 [source | static]" >&2
    exit 1
    ;;
esac
