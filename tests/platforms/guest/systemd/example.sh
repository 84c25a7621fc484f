# shellcheck shell=bash
# The shipped unit is stopped during a slow request.

# shellcheck source=tests/platforms/guest/lib/units.sh
source /opt/lib/units.sh
# shellcheck source=tests/platforms/guest/lib/requests.sh
source /opt/lib/requests.sh

install_unit </opt/examples/web.service
systemctl start "$unit"
stop_during_a_slow_request log systemctl stop --no-block "$unit"
eventually unit_has_ended
record_unit stopped
