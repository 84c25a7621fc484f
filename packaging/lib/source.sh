# shellcheck shell=bash
# The release tarball, and the source packages that build from it.

must_say() {
  sed -E 's/\s+/ /g' "packaging/$1" | grep -F -- "$2" >/dev/null || fail "packaging/$1 is out of date. It must say: $2"
}

# The recipes are written by hand, so that a distribution can take them as they are.
check_recipes() {
  local rust
  rust=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
  [[ $(dpkg-parsechangelog --file packaging/debian/changelog --show-field Version) == "$version"-* ]] ||
    fail "packaging/debian/changelog must start with an entry for $version"
  must_say debian/control "rustc-web (>= $rust) | rustc (>= $rust)"
  must_say rpm/lameduck.spec "Version: $version"
  must_say rpm/lameduck.spec "> - $version-"
  must_say rpm/lameduck.spec "BuildRequires: rust >= $rust"
  must_say rpm/lameduck.spec "License: $licence"
  must_say alpine/APKBUILD "pkgver=$version"
  must_say alpine/APKBUILD "license=\"$licence\""
}

build_tarball() {
  mkdir "$tree"
  git ls-files -z | tar --create --null --files-from - | tar --extract --directory "$tree"
  vendor_crates
  third_party_licences >"$tree/THIRD-PARTY-LICENSES"
  tar --create --directory "$stage" --sort name --owner 0 --group 0 --numeric-owner --mode u+w,go=rX \
    --mtime "@$SOURCE_DATE_EPOCH" "lameduck-$version" | xz --threads 1 >"$dist/lameduck-$version.tar.xz"
}

build_debian_source() {
  cp "$dist/lameduck-$version.tar.xz" "$dist/lameduck_$version.orig.tar.xz"
  cp -r packaging/debian "$tree"
  rm "$tree/debian/copyright.in"
  debian_copyright >"$tree/debian/copyright"
  (cd "$dist" && dpkg-source -q --build "$tree")
}

build_rpm_source() {
  rpmbuild --quiet -bs --define "_topdir $stage/rpmbuild" --define "_sourcedir $dist" --define "_srcrpmdir $dist" \
    --define "_buildhost localhost" --define "use_source_date_epoch_as_buildtime 1" \
    --define "clamp_mtime_to_source_date_epoch 1" packaging/rpm/lameduck.spec >/dev/null
}

# The committed recipe is inside the tarball, so it cannot hold the tarball's checksum.
build_apkbuild() {
  local checksum
  checksum=$(cd "$dist" && sha512sum "lameduck-$version.tar.xz")
  printf '\nsha512sums="\n%s\n"\n' "$checksum" | cat packaging/alpine/APKBUILD - >"$dist/APKBUILD"
}
