# shellcheck shell=bash
# Checks of the source packages, which are built as a distribution builds them.

# Runs SCRIPT in FOLDER with Debian's Rust, no network and no privilege.
in_builder() {
  local folder=$1 script=$2 image
  image=$(packaging/checks/builder-image.sh)
  chown -R nobody "$folder"
  # CI is set as on a distribution's own CI, where the recipes must still skip tests.
  # The tests compile sooner without symbols. The `exit` keeps bash as PID 1, to reap orphans.
  docker run --rm --network none --user nobody --env HOME=/build --env CI=true \
    --env CARGO_PROFILE_DEV_DEBUG=false --volume "$folder:/build" \
    --workdir /build "$image" nice bash -ec "$script; exit" >"$scratch/log" 2>&1 ||
    { tail -n 100 "$scratch/log" && fail "the build failed"; }
}

some_tests_ran() {
  grep '^test result: ok. [1-9]' "$scratch/log" || fail "the build ran no tests"
}

the_debian_source_builds_and_passes_lintian() {
  local folder=$scratch/debian-source deb
  install -D -m 644 -t "$folder" dist/lameduck_*.{dsc,tar.xz}
  in_builder "$folder" 'dpkg-source --extract ./*.dsc tree; cd tree; dpkg-buildpackage --no-sign'
  some_tests_ran
  lintian --allow-root --fail-on error,warning "$folder"/*.changes
  deb=$(echo "$folder"/lameduck_*.deb)
  dpkg-deb --contents "$deb" | holds_everything lameduck/copyright
  stops_gracefully docker run --rm --tty --network none --volume "$deb:/new.deb" "$(packaging/checks/builder-image.sh)" \
    sh -c 'dpkg --install /new.deb && exec lameduck sh "$@"' sh
}

the_source_rpm_builds_and_passes_rpmlint() {
  local folder=$scratch/rpm-source rpm
  install -D -m 644 -t "$folder" dist/*.src.rpm
  # rpm knows nothing of what dpkg has installed.
  in_builder "$folder" 'rpmbuild --rebuild --nodeps ./*.src.rpm'
  some_tests_ran
  rpm=$(echo "$folder"/rpmbuild/RPMS/*/"lameduck-$version"-*.rpm)
  rpmlint --strict --config packaging/rpm/rpmlint.toml dist/*.src.rpm "$rpm"
  rpm --query --package --list "$rpm" | holds_everything "${NOTICES[@]}"
  owns_no_shared_folder "$rpm"
  rpm2cpio "$rpm" | (cd "$folder" && busybox cpio -id ./usr/bin/lameduck 2>/dev/null)
  stops_gracefully "$folder/usr/bin/lameduck" sh
}

# Debian has no abuild. This checks the checksum and runs `package`, on the static binary.
the_apkbuild_packages() {
  local folder=$scratch/alpine
  install -D dist/lameduck-linux-x86_64 "$folder/lameduck-$version/target/release/lameduck"
  # shellcheck disable=SC2016
  (cd dist && srcdir=$folder pkgdir=$folder/package busybox sh -ec '. ./APKBUILD
    echo "$sha512sums" | grep . | sha512sum -c >/dev/null
    tar -xJf "$source" -C "$srcdir"
    cd "$builddir"
    package')
  find "$folder/package" | holds_everything "${NOTICES[@]}"
}
