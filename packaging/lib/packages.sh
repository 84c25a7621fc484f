# shellcheck shell=bash
# The .deb, the .rpm, the .apk and the OCI image, each around a static binary.

# Fills FOLDER for ARCH. The folders for zsh and for licences differ between distributions.
stage_files() {
  local arch=$1 folder=$2 zsh_folder=$3 licence_folder=$4
  packaging/install.sh "$dist/lameduck-linux-$arch" "$folder" "$zsh_folder"
  gzip -9 --no-name "$folder"/usr/share/man/man?/*
  install -D -m 644 -t "$folder/usr/share/$licence_folder/lameduck" \
    LICENSE-MIT LICENSE-APACHE "$dist/THIRD-PARTY-LICENSES"
}

build_deb() {
  local arch=$1 tree=$stage/deb-$1
  local doc=$tree/usr/share/doc/lameduck
  stage_files "$arch" "$tree" vendor-completions doc
  install -m 644 packaging/static/copyright "$doc"
  install -D -m 644 packaging/static/lintian-overrides "$tree/usr/share/lintian/overrides/lameduck"
  printf 'lameduck (%s) unstable; urgency=medium\n\n  * Version %s.\n\n -- %s  %s\n' \
    "$version" "$version" "$maintainer" "$(date --utc --rfc-email --date "@$SOURCE_DATE_EPOCH")" |
    gzip -9 --no-name >"$doc/changelog.gz"
  mkdir "$tree/DEBIAN"
  {
    printf 'Version: %s\nArchitecture: %s\nMaintainer: %s\nInstalled-Size: %s\n' \
      "$version" "${DEB_ARCH[$arch]}" "$maintainer" "$(du --summarize --apparent-size "$tree/usr" | cut -f1)"
  } | cat packaging/static/control - >"$tree/DEBIAN/control"
  (cd "$tree" && find usr -type f -exec md5sum {} + | LC_ALL=C sort -k2 >DEBIAN/md5sums)
  dpkg-deb --root-owner-group -Zxz --build "$tree" "$dist/lameduck_${version}_${DEB_ARCH[$arch]}.deb" >/dev/null
}

build_rpm() {
  local arch=$1 tree=$stage/rpm-$1
  stage_files "$arch" "$tree" site-functions licenses
  rpmbuild --quiet -bb --target "$arch-linux" --define "_topdir $stage/rpmbuild" \
    --define "lameduck_version $version" --define "lameduck_licence $licence" \
    --define "staged $tree" packaging/static/lameduck.spec >/dev/null
  cp "$stage/rpmbuild/RPMS/$arch/"*.rpm "$dist"
}

build_apk() {
  local arch=$1 tree=$stage/apk-$1
  stage_files "$arch" "$tree" site-functions licenses
  printf '%s = %s\n' pkgname lameduck pkgver "$version-r0" origin lameduck arch "$arch" \
    pkgdesc "$(sed -n 's/^Description: //p' packaging/static/control)" maintainer "$maintainer" license "$licence" |
    python3 packaging/lib/apk.py "$tree" >"$dist/lameduck-$version-r0.$arch.apk"
}

build_image() {
  local arch=$1 layout=$stage/oci-$1 created
  local image=$layout:$version
  created=$(date --utc --date "@$SOURCE_DATE_EPOCH" +%FT%TZ)
  tar --create --file "$stage/layer.tar" --directory "$dist" --transform 's/.*/lameduck/' \
    --owner 0 --group 0 --numeric-owner --mtime "@$SOURCE_DATE_EPOCH" "lameduck-linux-$arch"
  umoci init --layout "$layout"
  umoci new --image "$image"
  umoci raw add-layer --image "$image" --history.created "$created" "$stage/layer.tar"
  umoci config --image "$image" --no-history --created "$created" --os linux \
    --architecture "${DEB_ARCH[$arch]}" --config.entrypoint /lameduck \
    --config.label "org.opencontainers.image.version=$version" \
    --config.label "org.opencontainers.image.licenses=$licence"
  umoci gc --layout "$layout"
  # Docker before version 25 loads an archive only if it has this index too.
  local manifest
  manifest=$layout/blobs/$(jq --raw-output '.manifests[0].digest | sub(":"; "/")' "$layout/index.json")
  jq --arg tag "lameduck:$version" 'def blob: "blobs/" + (.digest | sub(":"; "/"));
    [{Config: .config | blob, RepoTags: [$tag], Layers: [.layers[] | blob]}]' "$manifest" >"$layout/manifest.json"
  tar --create --file "$dist/lameduck-$version-${DEB_ARCH[$arch]}.oci.tar" --directory "$layout" --sort name \
    --owner 0 --group 0 --numeric-owner --mode a+rX --mtime "@$SOURCE_DATE_EPOCH" \
    blobs index.json manifest.json oci-layout
}
