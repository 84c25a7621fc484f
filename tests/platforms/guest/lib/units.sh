# shellcheck shell=bash
# One systemd service, named after the scenario. Its journal is the fact `log`.

# shellcheck source=tests/platforms/guest/lib/waiting.sh
source /opt/lib/waiting.sh

unit=$(basename "$PWD").service

# Reads the unit's file from standard input.
install_unit() {
  cat >"/etc/systemd/system/$unit"
  # systemd forgets the result of a stopped unit that nothing refers to.
  printf '[Unit]\nAfter=%s\n' "$unit" >"/etc/systemd/system/keep-$unit.target"
  systemctl start "keep-$unit.target"
  journalctl --follow --lines=all --output=cat --unit="$unit" >log &
  follower=$!
  trap save_log EXIT
}

# The follower may be behind.
save_log() {
  kill "$follower"
  journalctl --sync
  journalctl --output=cat --unit="$unit" >whole-log
  mv whole-log log
}

# record_unit FACT
record_unit() {
  systemctl show --property=ActiveState,Result,StatusText "$unit" >"$1"
}

unit_has_ended() {
  [[ $(systemctl is-active "$unit") == @(inactive|failed) ]]
}

# announced_pid NAME, from the line "NAME up PID".
announced_pid() {
  sed --quiet "s/^$1 up //p" log
}
