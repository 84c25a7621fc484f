# shellcheck shell=bash
# With the default KillMode, systemd signals the command during the delay.

# shellcheck source=tests/platforms/guest/lib/units.sh
source /opt/lib/units.sh

install_unit <<'UNIT'
[Service]
ExecStart=/usr/bin/lameduck --pre-stop-delay=30s -- actor up hang
UNIT
systemctl start "$unit"
eventually holds log 'actor up'
systemctl stop "$unit"
