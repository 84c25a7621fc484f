# shellcheck shell=bash
# The static binaries: musl, with Rust's standard library rebuilt for size.
# Rebuilding it needs unstable options, so the compiler is pinned and kept apart from the user's.

RUST_VERSION=1.95.0
toolchain=$work/rust-$RUST_VERSION

# LLVM shares repeated code, and leaves out the passes that buy speed with size.
FOR_SIZE=(
  enable-machine-outliner=always enable-global-merge-func inline-max-stacksize=64 inline-threshold=10
  optsize-jump-table-density=80 min-jump-table-entries=8 rotation-max-header-size=0
  disable-machine-licm disable-machine-cse disable-lsr enable-pre=false enable-load-pre=false
  disable-constant-hoisting disable-licm-promotion enable-gvn-memdep=false
  speculate-one-expensive-inst=false phi-node-folding-threshold=0 two-entry-phi-node-folding-threshold=0
)

fetch_toolchain() {
  [[ -x $toolchain/bin/cargo ]] && return
  need micromamba
  micromamba create --quiet --yes --prefix "$toolchain" --override-channels --channel conda-forge \
    "rust=$RUST_VERSION" "rust-src=$RUST_VERSION"
}

# Unpacks the distribution's musl for ARCH into FOLDER. apt keeps its lists in a private folder,
# so this needs no root and adds no architecture to the system.
fetch_musl() {
  local arch=$1 folder=$2
  [[ -f $folder/libc.a ]] && return
  need apt-get dpkg-deb
  local state
  state=$(mktemp -d "$work/apt.XXXXXX")
  mkdir -p "$state/lists/partial" "$folder"
  touch "$state/status"
  local apt=(apt-get -qq -o "APT::Architecture=${DEB_ARCH[$arch]}" -o "APT::Architectures=${DEB_ARCH[$arch]}"
    -o "Dir::State::Lists=$state/lists" -o "Dir::State::Status=$state/status" -o "Dir::Cache=$state"
    -o "APT::Sandbox::User=$(id -un)")
  # An unrelated source may fail; the download below is the test.
  "${apt[@]}" update || true
  (cd "$state" && "${apt[@]}" download musl musl-dev)
  dpkg-deb --extract "$state"/musl_*.deb "$state/root"
  dpkg-deb --extract "$state"/musl-dev_*.deb "$state/root"
  cp "$state/root/usr/share/doc/musl/copyright" "$folder"
  # The standard library asks for it, but aborting on panic leaves nothing to unwind.
  printf '!<arch>\n' >"$folder/libunwind.a"
  cp "$state/root/usr/lib/$arch-linux-musl/"{crt1.o,crti.o,crtn.o,libc.a} "$folder"
  rm -rf "$state"
}

build_static() {
  local arch=$1
  local target=$arch-unknown-linux-musl musl=$work/musl-$arch
  fetch_toolchain
  fetch_musl "$arch" "$musl"
  local flags=(
    -Zunstable-options -Cpanic=immediate-abort -Zlocation-detail=none
    -Ctarget-feature=+crt-static -Crelocation-model=static -Cforce-unwind-tables=no
    -Clinker=rust-lld -Clinker-flavor=ld.lld -Clink-self-contained=no "-Lnative=$musl"
    "-Clink-arg=$musl/crt1.o" "-Clink-arg=$musl/crti.o" "-Clink-arg=$musl/crtn.o"
    -Ztrap-unreachable=no -Zfmt-debug=none -Zinline-mir=no
    "${FOR_SIZE[@]/#/-Cllvm-args=-}"
    -Clink-arg=--icf=all -Clink-arg=-O2 -Clink-arg=-znorelro -Clink-arg=--no-rosegment
    "--remap-path-prefix=$root=." "--remap-path-prefix=$toolchain=rust"
    "--remap-path-prefix=${CARGO_HOME:-$HOME/.cargo}=cargo"
  )
  CARGO_ENCODED_RUSTFLAGS=$(IFS=$'\x1f' && echo "${flags[*]}") RUSTC=$toolchain/bin/rustc RUSTC_BOOTSTRAP=1 \
    "$toolchain/bin/cargo" build --quiet --locked --release --target "$target" --target-dir "$build" \
    -Zbuild-std=std,panic_abort -Zbuild-std-features=optimize_for_size
  install -m 755 "$build/$target/release/lameduck" "$dist/lameduck-linux-$arch"
}
