#!/usr/bin/env bash
# Tries what packaging/build.sh left in dist/, and the other ways to install. Needs root, Docker,
# and the packages that .ci/run installs. Arguments name the checks to run.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
version=$(dist/lameduck-linux-x86_64 --version | cut -d' ' -f2)
NOTICES=(LICENSE-MIT LICENSE-APACHE THIRD-PARTY-LICENSES)

fail() {
  echo "$0: $*" >&2
  exit 1
}

# Runs lameduck, given as "$@" and followed by a shell, through a requested stop.
stops_gracefully() {
  local output
  # shellcheck disable=SC2016
  output=$("$@" -c 'trap "echo drained; exit 0" TERM; kill $PPID; while :; do :; done' 2>&1)
  [[ $output == *drained*"clean shutdown"* ]] || { echo "$output" && false; }
}

# Standard input lists a package's files. The arguments name more that it must hold.
holds_everything() {
  local files wanted pages=(man/*.[15])
  files=$(cat)
  pages=("${pages[@]#man}")
  for wanted in bin/lameduck "${pages[@]/%/\\(.gz\\)\\?}" completions/lameduck /_lameduck lameduck.fish \
    lameduck/services.schema.json packaging/examples/stack/Dockerfile "$@"; do
    grep -q "$wanted\$" <<<"$files" || fail "missing: $wanted"
  done
  ! grep 'bin/supervisor' <<<"$files" || fail "the supervisor package owns that name"
}

owns_no_shared_folder() {
  ! rpm --query --package --queryformat '[%{FILEMODES:perms} %{FILENAMES}\n]' "$1" |
    grep '^d' | grep -v -e /lameduck -e /.build-id || fail "$1 claims those folders"
}

source packaging/checks/static.sh
source packaging/checks/source.sh

checks=(
  checksums_match debs_are_whole_and_pass_lintian debs_install_run_and_remove
  rpms_install_run_and_remove apks_are_whole_and_run the_image_holds_only_lameduck_and_can_be_copied_from
  aarch64_forwards_stops_and_gives_the_right_codes completions_load a_second_build_is_identical
  cargo_installs_from_git_and_from_the_crate
  the_debian_source_builds_and_passes_lintian the_source_rpm_builds_and_passes_rpmlint the_apkbuild_packages
)
for check in "${@:-${checks[@]}}"; do
  echo "packaging: $check, at $SECONDS s"
  "$check"
done
