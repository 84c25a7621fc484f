# shellcheck shell=bash
# A command that pings the watchdog runs on, and is then stopped.

# shellcheck source=tests/platforms/guest/lib/notifier.sh
source /opt/lib/notifier.sh

start_notifier
outlast_watchdog_periods 3
record_unit running
cat "/proc/$(systemctl show --value --property=MainPID "$unit")/comm" >main-process
systemctl stop "$unit"
record_unit stopped
