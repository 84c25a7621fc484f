# shellcheck shell=bash
# What the packages say about licences, worked out from the vendored crates.

# Linked in, but named by no crate's manifest: Rust's standard library with its Unicode tables and
# LLVM's routines, musl, and the time zones.
OTHER_LICENCES=("MIT OR Apache-2.0" Unicode-3.0 "Apache-2.0 WITH LLVM-exception" MIT LicenseRef-Public-Domain)

# The SPDX expression for the binary: each term once, sorted. One too nested to split stays whole.
binary_licence() {
  { linked_crates | cut -d' ' -f2- && printf '%s\n' "${OTHER_LICENCES[@]}"; } |
    jq --raw-input --null-input --raw-output '
      [inputs | gsub(" */ *"; " OR ")
        | if test("^\\([^()]* OR [^()]*\\)( AND [^()]*)?$") or (test(" OR ") | not) or (test("[()]| AND ") | not)
          then split(" AND ")[] | gsub("[()]"; "") | split(" OR ") | sort
            | if length > 1 then "(\(join(" OR ")))" else .[0] end
          else "(\(.))" end]
      | unique | join(" AND ")'
}

# The notices of what every build links in.
third_party_licences() {
  local list folder licence files
  printf '==== The Rust standard library ====\n\n'
  printf 'Copyright (c) The Rust Project Contributors. MIT OR Apache-2.0. Its routines from LLVM,\n'
  printf 'and libunwind in the static binaries, are under Apache-2.0 WITH LLVM-exception.\n'
  printf 'Its Unicode tables are under Unicode-3.0.\n\n'
  cat packaging/licences/MIT <(echo) packaging/licences/LLVM-exception <(echo) packaging/licences/Unicode-3.0
  printf '\n==== The IANA Time Zone Database ====\n\nIt is in the public domain.\n'
  list=$(linked_crates)
  while read -r folder licence; do
    printf '\n==== %s: %s ====\n\n' "$folder" "$licence"
    mapfile -t files < <(licence_files "$tree/vendor/$folder")
    ((${#files[@]})) || fail "the crate $folder has no licence file to ship"
    # Where there is a choice, one text is enough.
    [[ $licence != *AND* && -f $tree/vendor/$folder/LICENSE-MIT ]] && files=("$tree/vendor/$folder/LICENSE-MIT")
    awk 1 "${files[@]}"
  done <<<"$list"
}

licence_files() {
  find "$1" -maxdepth 1 -type f \( -iname '*licen[cs]e*' -o -iname 'copy*' -o -iname 'notice*' -o -name AUTHORS \) |
    LC_ALL=C sort
}

# Many crates have no copyright line, or only a template's. Their authors stand in. Unlike cat, awk
# ends a file's last line.
copyright_holders() {
  local folder=$1 name=${1##*/}
  licence_files "$folder" | xargs --delimiter '\n' --no-run-if-empty awk 1 |
    sed -En '/[[{](yyyy|year)/d; s/^\s*Copyright +((\([cC]\)|©) *|([0-9]))/\3/p' |
    sed -E 's/\s+$//; /^[-0-9, ]+$/s/$/ The authors of the crate/' | LC_ALL=C sort -u | grep . ||
    sed -n '/^authors = /{:more; /]$/!{N; b more}; p}' "$folder/Cargo.toml" | grep -o '"[^"]*"' | tr -d '"' ||
    echo "The authors of ${name%%-[0-9]*.*}"
}

crate_paragraphs() {
  local folder licence
  for folder in "$tree"/vendor/*; do
    licence=$(sed -En 's/^license = "(.*)"/\1/p' "$folder/Cargo.toml" |
      sed -E 's# */ *| OR # or #g; s/\) AND /, and /g; s/ AND \(/, and /g; s/ AND / and /g; s/[()]//g')
    [[ $licence ]] || fail "the crate ${folder##*/} names no licence in its manifest"
    printf 'Files: vendor/%s/*\nCopyright:\n' "${folder##*/}"
    copyright_holders "$folder" | sed 's/^/ /'
    printf 'License: %s\n\n' "$licence"
  done
}

# A licence file deep in a crate covers files that the manifest may not speak for.
check_nested_licences() {
  local file pattern
  while read -r file; do
    while read -r pattern; do
      # shellcheck disable=SC2053
      [[ $file == $pattern ]] && continue 2
    done < <(sed -n 's/^Files: vendor/vendor/p' packaging/debian/copyright.in)
    fail "$file needs a paragraph in packaging/debian/copyright.in"
  done < <(cd "$tree" && find vendor -mindepth 3 -type f \( -name 'LICEN[CS]E*' -o -name 'COPY*' \))
}

debian_copyright() {
  local name
  check_nested_licences
  crate_paragraphs >"$stage/paragraphs"
  sed -e "/^@CRATES@/{r $stage/paragraphs" -e 'd}' packaging/debian/copyright.in | tee "$stage/copyright"
  for name in $(sed -En '/^License: /{s/^License: |,| or\b| and\b//g; p}' "$stage/copyright" | xargs -n1 | LC_ALL=C sort -u); do
    # Its paragraph explains itself.
    [[ $name == public-domain ]] && continue
    [[ -f packaging/licences/$name ]] || fail "a crate is under $name: read it, and put its text in packaging/licences/$name"
    printf '\nLicense: %s\n' "$name"
    sed -E 's/\s+$//; s/^$/./; s/^/ /' "packaging/licences/$name"
  done
}
