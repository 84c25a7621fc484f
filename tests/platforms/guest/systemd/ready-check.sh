# shellcheck shell=bash
# Type=notify, with a command that knows nothing of systemd and listens only when told to.

# shellcheck source=tests/platforms/guest/lib/units.sh
source /opt/lib/units.sh

install_unit <<'UNIT'
[Service]
Type=notify
ExecStart=/usr/bin/lameduck --ready-check=tcp:9001 -- actor catch:USR1 up await:USR1 serve:9001 hang
KillMode=mixed
TimeoutStartSec=30
UNIT
systemctl start --no-block "$unit"
eventually holds log 'actor up'
record_unit before-listening
kill -USR1 "$(announced_pid actor)"
# Joins the start that is under way.
systemctl start "$unit" || true
record_unit listening
systemctl stop "$unit"
