# shellcheck shell=bash
# Waiting for events.

# How long an event may take before it counts as missing. No scenario passes by waiting it out.
PATIENCE=90

eventually() {
  local deadline=$((SECONDS + PATIENCE))
  until "$@"; do
    if ((SECONDS > deadline)); then
      echo "never happened: $*" >&2
      return 1
    fi
    sleep 0.5
  done
}

# holds FILE TEXT. It starts no process, which is costly under emulation.
holds() {
  [[ -e $1 && $(<"$1") == *"$2"* ]]
}
