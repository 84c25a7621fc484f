# shellcheck shell=bash
# A command pings the watchdog for a while, and then no more.

# shellcheck source=tests/platforms/guest/lib/notifier.sh
source /opt/lib/notifier.sh

start_notifier
outlast_watchdog_periods 2
record_unit running
kill -USR1 "$(announced_pid notifier)"
eventually unit_has_ended
record_unit stopped
