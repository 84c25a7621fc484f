# shellcheck shell=bash
# The static binaries: an ordinary release build for musl. Where rustup's musl target is not
# installed, the standard library is built from source.

RUST_VERSION=1.95.0
toolchain=$work/rust-$RUST_VERSION

# The standard library's source must match the compiler, so both come from one place.
fetch_toolchain() {
  [[ -x $toolchain/bin/cargo ]] && return
  need micromamba
  micromamba create --quiet --yes --prefix "$toolchain" --override-channels --channel conda-forge \
    "rust=$RUST_VERSION" "rust-src=$RUST_VERSION"
}

# Unpacks Debian's musl and LLVM's unwinder for ARCH into FOLDER, as rustup's target would bring
# them. apt keeps its lists in a private folder, so this needs no root.
fetch_c_libraries() {
  local arch=$1 folder=$2
  [[ -f $folder/libc.a ]] && return
  need apt-get dpkg-deb
  local state package
  state=$(mktemp -d "$work/apt.XXXXXX")
  mkdir -p "$state/lists/partial" "$folder"
  touch "$state/status"
  local apt=(apt-get -qq -o "APT::Architecture=${DEB_ARCH[$arch]}" -o "APT::Architectures=${DEB_ARCH[$arch]}"
    -o "Dir::State::Lists=$state/lists" -o "Dir::State::Status=$state/status" -o "Dir::Cache=$state"
    -o "APT::Sandbox::User=$(id -un)")
  # An unrelated source may fail; the download below is the test.
  "${apt[@]}" update || true
  (cd "$state" && "${apt[@]}" download musl musl-dev libunwind-14-dev)
  for package in "$state"/*.deb; do dpkg-deb --extract "$package" "$state/root"; done
  cp "$state/root/usr/share/doc/musl/copyright" "$folder/musl.copyright"
  cp "$state/root/usr/lib/llvm-14/lib/libunwind.a" "$folder"
  cp "$state/root/usr/lib/$arch-linux-musl/"{rcrt1.o,crti.o,crtn.o,lib{c,dl,pthread}.a} "$folder"
  rm -rf "$state"
}

musl_licence() {
  fetch_c_libraries x86_64 "$work/c-libraries-x86_64" >&2
  printf '\n==== musl ====\n\n'
  cat "$work/c-libraries-x86_64/musl.copyright"
}

build_static() {
  local arch=$1
  local target=$arch-unknown-linux-musl cargo=(cargo build) libraries
  libraries=$(rustc --print target-libdir --target "$target")/self-contained
  if [[ ! -d $libraries ]]; then
    libraries=$work/c-libraries-$arch
    fetch_toolchain
    fetch_c_libraries "$arch" "$libraries"
    cargo=(env "RUSTC=$toolchain/bin/rustc" RUSTC_BOOTSTRAP=1 "$toolchain/bin/cargo" build "-Zbuild-std=std,panic_abort")
  fi
  local flags=(
    # One linker serves both architectures. rustc makes a static PIE by itself only on x86_64.
    -Clinker=rust-lld -Clink-self-contained=no "-Lnative=$libraries"
    "-Clink-arg=$libraries/"{rcrt1.o,crti.o,crtn.o} -Clink-arg={-pie,--no-dynamic-linker}
    # No path of the build machine gets into the binary.
    "--remap-path-prefix=$root=." "--remap-path-prefix=$toolchain=rust"
    "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo"
  )
  CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") \
    "${cargo[@]}" --quiet --locked --release --target "$target" --target-dir "$build"
  install -m 755 "$build/$target/release/lameduck" "$dist/lameduck-linux-$arch"
}
