#!/bin/sh
# Installs the files that every package has, below DESTDIR. Run it from the top of the source.
#
#   packaging/install.sh BINARY DESTDIR [ZSH_FOLDER]
#
# Links named supervisord or supervisorctl are left to the user: the supervisor package owns those.
set -eu
binary=$1
usr=$2/usr
zsh_folder=${3:-site-functions}

put() {
  install -D -m 644 "$1" "$usr/share/$2"
}

install -D -m 755 "$binary" "$usr/bin/lameduck"
for page in man/*.[15]; do put "$page" "man/man${page##*.}/${page#man/}"; done
for page in README.md CHANGELOG.md docs/*.md; do put "$page" "doc/lameduck/$page"; done
# The pages link to these by their paths in the source.
for example in packaging/examples/*.* packaging/examples/stack/*.* packaging/examples/stack/Dockerfile; do
  put "$example" "doc/lameduck/$example"
done
put packaging/services.schema.json lameduck/services.schema.json
put packaging/completions/lameduck.bash bash-completion/completions/lameduck
put packaging/completions/_lameduck "zsh/$zsh_folder/_lameduck"
put packaging/completions/lameduck.fish fish/vendor_completions.d/lameduck.fish
