# shellcheck shell=bash
# The command fails, and nobody has asked for a stop.

# shellcheck source=tests/platforms/guest/lib/pods.sh
source /opt/lib/pods.sh

create_pod_running lameduck --report=/dev/termination-log -- /actor say:no-database exit:3
eventually status_has '"terminated"'
