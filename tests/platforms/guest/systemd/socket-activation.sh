# shellcheck shell=bash
# A connection starts the service. systemd's own proxy takes the socket only if LISTEN_PID is its own.

# shellcheck source=tests/platforms/guest/lib/units.sh
source /opt/lib/units.sh

actor serve:9003 up hang >backend &
eventually holds backend 'actor up'

install_unit <<'UNIT'
[Service]
ExecStart=/usr/bin/lameduck -- sh -c 'echo "proxy up $$$$"; echo "LISTEN_PID=$$LISTEN_PID"; exec /lib/systemd/systemd-socket-proxyd 127.0.0.1:9003'
KillMode=mixed
UNIT
socket=${unit%.service}.socket
printf '[Socket]\nListenStream=127.0.0.1:9002\n' >"/etc/systemd/system/$socket"
systemctl start "$socket"
record_unit before-request

curl --silent --show-error --max-time "$PATIENCE" --write-out ' %{http_code}' http://127.0.0.1:9002/0 >response
systemctl stop "$socket" "$unit"
record_unit stopped
