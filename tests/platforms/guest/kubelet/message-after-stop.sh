# shellcheck shell=bash
# The command writes its own termination message, and is then asked to stop.

# shellcheck source=tests/platforms/guest/lib/pods.sh
source /opt/lib/pods.sh

create_pod_running lameduck --report=/dev/termination-log -- \
  /busybox sh -c 'echo "queue \"mail\" is empty" >/dev/termination-log; exec /actor listen up hang'
container=$(ready_container_id)
eventually holds "$kept/log" 'actor up'
# Not by deleting the pod, after which the kubelet would show no status.
ctr --namespace k8s.io tasks kill --signal TERM "$container"
eventually status_has '"terminated"'
