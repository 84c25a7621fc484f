#!/usr/bin/env bash
# Tries what packaging/build.sh left in dist/, and the other ways to install. Needs root, Docker,
# and the packages that .ci/run installs.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
version=$(dist/lameduck-linux-x86_64 --version | cut -d' ' -f2)

# Runs lameduck, given as "$@" and followed by a shell, through a requested stop.
stops_gracefully() {
  local output
  # shellcheck disable=SC2016
  output=$("$@" -c 'trap "echo drained; exit 0" TERM; kill $PPID; while :; do :; done' 2>&1)
  [[ $output == *drained*"clean shutdown"* ]] || { echo "$output" && false; }
}

# Standard input lists a package's files.
holds_everything() {
  local files wanted
  files=$(cat)
  for wanted in bin/lameduck man1/lameduck.1.gz completions/lameduck /_lameduck lameduck.fish \
    LICENSE-MIT LICENSE-APACHE THIRD-PARTY-LICENSES; do
    grep -q "$wanted\$" <<<"$files" || { echo "missing: $wanted" && false; }
  done
}

checksums_match() {
  (cd dist && sha256sum --quiet --check SHA256SUMS)
}

debs_are_whole_and_pass_lintian() {
  local deb
  for deb in dist/*.deb; do
    dpkg-deb --contents "$deb" | holds_everything
    lintian --allow-root --fail-on error "$deb"
  done
}

debs_install_run_and_remove() {
  local clean=$scratch/debian arch before
  mmdebstrap --quiet --variant=essential --include=man-db bookworm "$clean"
  cp /usr/bin/qemu-aarch64-static dist/*.deb "$clean/tmp"
  chroot "$clean" dpkg --add-architecture arm64
  before=$(find "$clean/usr" "$clean/etc" | sort)
  for arch in amd64 arm64; do
    local emulator=()
    [[ $arch == amd64 ]] || emulator=(/tmp/qemu-aarch64-static)
    chroot "$clean" dpkg --install "/tmp/lameduck_${version}_$arch.deb" >/dev/null
    stops_gracefully chroot "$clean" "${emulator[@]}" /usr/bin/lameduck sh
    [[ $(LC_ALL=C chroot "$clean" man lameduck) == *"THE STOP SEQUENCE"* ]]
    chroot "$clean" dpkg --remove "lameduck:$arch" >/dev/null
    diff <(echo "$before") <(find "$clean/usr" "$clean/etc" | sort)
  done
}

rpms_install_run_and_remove() {
  local arch
  for arch in x86_64 aarch64; do
    local clean=$scratch/rpm-$arch emulator=()
    [[ $arch == x86_64 ]] || emulator=(/qemu-aarch64-static)
    local rpm=(rpm --root "$clean" --dbpath /db)
    install -D -t "$clean" /bin/busybox /usr/bin/qemu-aarch64-static
    "${rpm[@]}" --install --ignorearch "dist/lameduck-$version-1.$arch.rpm" 2>/dev/null
    "${rpm[@]}" --query --list lameduck | holds_everything
    stops_gracefully chroot "$clean" "${emulator[@]}" /usr/bin/lameduck /busybox sh
    "${rpm[@]}" --erase lameduck 2>/dev/null
    [[ -z $(find "$clean/usr" -type f -o -name '*lameduck*') ]]
  done
}

the_image_holds_only_lameduck_and_can_be_copied_from() {
  local arch archive
  for arch in arm64 amd64; do
    archive=dist/lameduck-$version-$arch.oci.tar
    [[ $(skopeo inspect --format '{{.Architecture}}' "oci-archive:$archive") == "$arch" ]]
    layer=$(tar -xOf "$archive" manifest.json | jq --raw-output '.[0].Layers | join(" ")')
    [[ $(tar -xOf "$archive" "$layer" | tar -tz) == lameduck ]]
  done
  docker load --quiet --input "$archive" >/dev/null
  [[ $(docker run --rm --network none "lameduck:$version" --version) == "lameduck $version" ]]
  install -D -t "$scratch/context" /bin/busybox
  printf 'FROM scratch\nCOPY --from=lameduck:%s /lameduck /\nCOPY busybox /\nENTRYPOINT ["/lameduck", "--"]\n' \
    "$version" >"$scratch/context/Dockerfile"
  docker build --quiet --tag lameduck-test-copied "$scratch/context" &>/dev/null
  # Docker carries the two streams apart, so only on a terminal do they keep their order.
  stops_gracefully docker run --rm --tty --network none lameduck-test-copied /busybox sh
}

aarch64_forwards_stops_and_gives_the_right_codes() {
  local lameduck=(qemu-aarch64-static dist/lameduck-linux-aarch64 --quiet) code options script
  stops_gracefully qemu-aarch64-static dist/lameduck-linux-aarch64 sh
  while IFS='|' read -r code options script; do
    local got=0
    # shellcheck disable=SC2086
    timeout --signal KILL 60 "${lameduck[@]}" $options "$script" 2>/dev/null </dev/null || got=$?
    [[ $got == "$code" ]] || { echo "$options $script: $got, not $code" && false; }
  done <<'CASES'
7|sh -c|exit 7
9|sh -c|trap "exit 9" USR1; kill -USR1 $PPID; while :; do sleep 0.1; done
0|-e 143 sh -c|kill $PPID; sleep 60; exit 1
143|sh -c|kill $PPID; sleep 60
137|--shutdown-timeout 0.2 sh -c|trap "" TERM; kill $PPID; sleep 60
2|sh -c|trap "" TERM; while kill $PPID; do sleep 0.2; done
125|--grace nonsense|true
126|--|/etc/passwd
127|--|no-such-program
CASES
}

completions_load() {
  # shellcheck disable=SC2016
  [[ $(bash -c 'source "$0"; COMP_WORDS=(lameduck --gra); COMP_CWORD=1; _lameduck lameduck --gra lameduck; echo "$COMPREPLY"' \
    packaging/completions/lameduck.bash) == --grace ]]
  [[ $(fish --no-config -c 'source packaging/completions/lameduck.fish; complete -C "lameduck --gra"') == --grace* ]]
  zsh -n packaging/completions/_lameduck
}

a_second_build_is_identical() {
  git clone --quiet "$root" "$scratch/elsewhere"
  "$scratch/elsewhere/packaging/build.sh" static
  cmp dist/lameduck-linux-x86_64 "$scratch/elsewhere/dist/lameduck-linux-x86_64"
}

cargo_installs_from_git_and_from_the_crate() {
  cargo package --quiet --locked --no-verify --allow-dirty --target-dir "$scratch/packaged"
  tar -xzf "$scratch/packaged/package/lameduck-$version.crate" -C "$scratch"
  cd "$scratch"
  local install=(cargo install --quiet --locked --target-dir "$scratch/built")
  "${install[@]}" --root from-git --git "file://$root"
  "${install[@]}" --root from-crate --path "lameduck-$version"
  stops_gracefully from-git/bin/lameduck sh
  stops_gracefully from-crate/bin/lameduck sh
  cd "$root"
}

checks=(
  checksums_match debs_are_whole_and_pass_lintian debs_install_run_and_remove
  rpms_install_run_and_remove the_image_holds_only_lameduck_and_can_be_copied_from
  aarch64_forwards_stops_and_gives_the_right_codes completions_load a_second_build_is_identical
  cargo_installs_from_git_and_from_the_crate
)
for check in "${@:-${checks[@]}}"; do
  echo "packaging: $check"
  "$check"
done
