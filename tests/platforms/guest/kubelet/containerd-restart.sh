# shellcheck shell=bash
# containerd is restarted during a stop, and so the kubelet sends TERM again.

# shellcheck source=tests/platforms/guest/lib/pods.sh
source /opt/lib/pods.sh

# The work ends on USR1, so it outlasts the repeat however late that comes.
create_pod_running lameduck --grace=300s -- /actor as:worker catch:TERM,USR1 up await:TERM await:USR1 say:finished
container=$(ready_container_id)
eventually holds "$kept/log" 'worker up'

delete_pod
eventually holds "$kept/log" 'worker got SIGTERM'
systemctl restart containerd
watch_exits
eventually holds "$kept/log" 'second stop request'

# It is gone already if the repeat forced the exit.
pkill -USR1 --full '^/actor as:worker ' || true
eventually has_exited "$container"
eventually holds "$kept/log" 'exit code'
