#!/usr/bin/env bash
# pack-images.sh PROGRAMS ARCHIVE
# Writes two images of the folder PROGRAMS, in the format of `docker save`: `web`, which the
# Kubernetes example names, and `pause`, for each pod's sandbox.
set -euo pipefail

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

cp -a "$1" "$work/root"
mkdir -p "$work/root/usr/local/bin"
mv "$work/root/lameduck" "$work/root/usr/local/bin/"
tar -cf "$work/layer.tar" -C "$work/root" .
layer=sha256:$(sha256sum <"$work/layer.tar" | cut -d' ' -f1)

configuration() {
  jq --null-input --arg layer "$layer" --argjson entrypoint "$1" \
    '{architecture: "amd64", os: "linux", config: {Entrypoint: $entrypoint, Env: ["PATH=/usr/local/bin"]},
      rootfs: {type: "layers", diff_ids: [$layer]}}'
}

configuration '["lameduck"]' >"$work/web.json"
configuration '["lameduck", "-P"]' >"$work/pause.json"
jq --null-input '["web", "pause"] | map({Config: "\(.).json", RepoTags: ["\(.):latest"], Layers: ["layer.tar"]})' \
  >"$work/manifest.json"
tar -cf "$2" -C "$work" manifest.json layer.tar web.json pause.json
