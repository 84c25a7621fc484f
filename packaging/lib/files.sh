# shellcheck shell=bash
# The files that every package installs.

# The notices of all that is linked into the static binary.
third_party_licences() {
  local name crate_version file
  fetch_c_libraries x86_64 "$work/c-libraries-x86_64"
  printf '==== musl ====\n\n'
  cat "$work/c-libraries-x86_64/musl.copyright"
  printf '\n==== The Rust standard library ====\n\n'
  printf 'Copyright (c) The Rust Project Contributors. MIT OR Apache-2.0.\n'
  cargo tree --quiet --locked --edges normal,no-proc-macro --prefix none --format '{p}' |
    tail -n +2 | cut -d' ' -f1,2 | LC_ALL=C sort -u | while read -r name crate_version; do
    printf '\n==== %s %s ====\n\n' "$name" "$crate_version"
    for file in "${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$name-${crate_version#v}"/LICENSE{-MIT,}; do
      [[ -f $file ]] && cat "$file" && continue 2
    done
    echo "$0: found no licence text for $name" >&2
    exit 1
  done
}

# Fills FOLDER with the binary for ARCH, the manual and the completions. zsh's folder differs
# between distributions.
stage_files() {
  local arch=$1 usr=$2/usr zsh_folder=$3
  install -D -m 755 "$dist/lameduck-linux-$arch" "$usr/bin/lameduck"
  install -D -m 644 man/lameduck.1 "$usr/share/man/man1/lameduck.1"
  install -D -m 644 -t "$usr/share/doc/lameduck" README.md
  install -D -m 644 -t "$usr/share/doc/lameduck/docs" docs/*.md
  gzip -9 --no-name "$usr/share/man/man1/lameduck.1"
  install -D -m 644 packaging/completions/lameduck.bash "$usr/share/bash-completion/completions/lameduck"
  install -D -m 644 packaging/completions/_lameduck "$usr/share/zsh/$zsh_folder/_lameduck"
  install -D -m 644 packaging/completions/lameduck.fish "$usr/share/fish/vendor_completions.d/lameduck.fish"
}

stage_licences() {
  install -D -m 644 -t "$1" LICENSE-MIT LICENSE-APACHE "$dist/THIRD-PARTY-LICENSES"
}
