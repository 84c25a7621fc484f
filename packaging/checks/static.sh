# shellcheck shell=bash
# Checks of the static binaries, the packages around them, and `cargo install`.

checksums_match() {
  (cd dist && sha256sum --quiet --check SHA256SUMS)
}

debs_are_whole_and_pass_lintian() {
  local deb
  for deb in dist/*.deb; do
    dpkg-deb --contents "$deb" | holds_everything "${NOTICES[@]}"
    lintian --allow-root --fail-on error,warning "$deb"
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
    "${rpm[@]}" --query --list lameduck | holds_everything "${NOTICES[@]}"
    owns_no_shared_folder "dist/lameduck-$version-1.$arch.rpm"
    stops_gracefully chroot "$clean" "${emulator[@]}" /usr/bin/lameduck /busybox sh
    "${rpm[@]}" --erase lameduck 2>/dev/null
    [[ -z $(find "$clean/usr" -type f -o -name '*lameduck*') ]]
  done
}

# Debian has no apk, so this checks by hand the hashes that apk would.
apks_are_whole_and_run() {
  local arch
  for arch in x86_64 aarch64; do
    local apk=dist/lameduck-$version-r0.$arch.apk clean=$scratch/apk-$arch emulator=()
    [[ $arch == x86_64 ]] || emulator=(/qemu-aarch64-static)
    python3 packaging/checks/apk_hashes.py "$apk"
    install -D -t "$clean" /bin/busybox /usr/bin/qemu-aarch64-static
    busybox tar -xvzf "$apk" -C "$clean" | holds_everything "${NOTICES[@]}"
    grep -qx "arch = $arch" "$clean/.PKGINFO"
    stops_gracefully chroot "$clean" "${emulator[@]}" /usr/bin/lameduck /busybox sh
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
  printf 'FROM scratch\nCOPY --from=lameduck:%s /lameduck %s\nCOPY busybox /\nENTRYPOINT ["lameduck", "--"]\n' \
    "$version" /usr/local/bin/lameduck >"$scratch/context/Dockerfile"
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
