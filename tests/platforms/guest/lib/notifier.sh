# shellcheck shell=bash
# A service of Type=notify with a watchdog, and the default NotifyAccess.

# shellcheck source=tests/platforms/guest/lib/units.sh
source /opt/lib/units.sh

WATCHDOG_SECONDS=5

start_notifier() {
  install_unit <<UNIT
[Service]
Type=notify
ExecStart=/usr/bin/lameduck --pre-stop-delay=1s -- /opt/bin/notifier
KillMode=mixed
TimeoutStartSec=30
WatchdogSec=$WATCHDOG_SECONDS
LimitCORE=0
UNIT
  systemctl start "$unit"
  eventually holds log 'notifier up'
}

# Here the passing of time is the event.
outlast_watchdog_periods() {
  sleep $(($1 * WATCHDOG_SECONDS))
}
