# shellcheck shell=bash
# The crates of Cargo.lock, vendored into the source tree.

# Prints "FOLDER LICENCE" for each crate that a Linux build reaches by the given kinds of edges.
crates() {
  cargo tree --quiet --locked --edges "$1" --prefix none --format '{p}|{l}' \
    --target={x86_64,aarch64}-unknown-linux-{gnu,musl} |
    sed -En '/^lameduck /d; s/ \(\*\)$//; s/^([^ ]+) v([^ |]+)[^|]*\|/\1-\2 /p' | LC_ALL=C sort -u
}

linked_crates() {
  crates normal,no-proc-macro
}

# Cargo wants a manifest for every crate in the lock file, but no code of those it does not compile.
vendor_crates() {
  local compiled folder
  cargo vendor --quiet --locked --versioned-dirs "$tree/vendor" >/dev/null
  compiled=$(crates normal,build,dev | cut -d' ' -f1)
  for folder in "$tree"/vendor/*; do
    grep -qxF "${folder##*/}" <<<"$compiled" && continue
    find "$folder" -mindepth 1 -maxdepth 1 ! -name Cargo.toml ! -name .cargo-checksum.json \
      ! -iname '*licen[cs]e*' ! -iname 'copy*' ! -name AUTHORS -exec rm -r {} +
    # An old manifest names no target, and Cargo then looks for this file.
    grep -qx '\[lib\]' "$folder/Cargo.toml" || install -D -m 644 /dev/null "$folder/src/lib.rs"
    jq --compact-output '{files: {}, package}' "$folder/.cargo-checksum.json" >"$stage/checksum"
    mv "$stage/checksum" "$folder/.cargo-checksum.json"
  done
  mkdir -p "$tree/.cargo"
  printf '[source.crates-io]\nreplace-with = "vendored"\n\n[source.vendored]\ndirectory = "vendor"\n' \
    >>"$tree/.cargo/config.toml"
}
