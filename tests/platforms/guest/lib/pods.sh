# shellcheck shell=bash
# One static pod, named after the scenario, with one container. Its output is the fact `log`.

# shellcheck source=tests/platforms/guest/lib/waiting.sh
source /opt/lib/waiting.sh

pod=$(basename "$PWD")
manifest=/etc/kubernetes/manifests/$pod.yaml
# The kubelet deletes a pod's files with the pod. Links on the same disk keep them.
kept=/var/kept/$pod
mkdir -p "$kept"

# Reads the manifest from standard input, and returns once the container has a log.
create_pod() {
  trap save_files EXIT
  cat >"$kept/manifest"
  mv "$kept/manifest" "$manifest"
  eventually keep "/var/log/pods/default_$pod-node_*/*/0.log" log
  local folder
  folder=$(compgen -G "/var/log/pods/default_$pod-node_*")
  keep "/var/lib/kubelet/pods/${folder##*_}/containers/*/*" termination-log
}

# create_pod_running WORD...
create_pod_running() {
  # In a cluster every container gets KUBERNETES_SERVICE_HOST; a kubelet on its own sets none.
  create_pod <<MANIFEST
apiVersion: v1
kind: Pod
metadata:
  name: $pod
spec:
  hostNetwork: true
  restartPolicy: Never
  terminationGracePeriodSeconds: 300
  containers:
    - name: main
      image: web
      imagePullPolicy: Never
      terminationMessagePolicy: FallbackToLogsOnError
      env: [{name: KUBERNETES_SERVICE_HOST, value: 127.0.0.1}]
      command: $(printf '%s\n' "$@" | jq --raw-input --null-input --compact-output '[inputs]')
MANIFEST
}

delete_pod() {
  rm "$manifest"
}

# keep PATTERN NAME
keep() {
  local file
  file=$(compgen -G "$1") && ln "$file" "$kept/$2"
}

save_files() {
  cp -r "$kept/." .
  # For the transcript, which a failing test prints.
  journalctl --output=cat --unit=kubelet --grep="$pod-node" --lines=20 || true
}

# Waits for the container to run and pass its readiness probe, if it has one.
ready_container_id() {
  eventually status_has '"ready": true' && jq --raw-output '.containerID | ltrimstr("containerd://")' status
}

# Writes the fact `status`: what `kubectl describe` would show of the container.
status_has() {
  curl --silent --max-time 10 http://127.0.0.1:10255/pods |
    jq --arg name "$pod-node" '.items[] | select(.metadata.name == $name) | .status.containerStatuses[0]' >status &&
    holds status "$1"
}

# A deleted pod has no status, so its exit code comes from containerd's events.
watch_exits() {
  ctr --namespace k8s.io events >"$kept/events" &
  eventually events_arrive
}

events_arrive() {
  ctr namespaces label k8s.io "watched-by=$pod"
  holds "$kept/events" /namespaces/update
}

# has_exited CONTAINER. Writes the fact `exit-event`.
has_exited() {
  holds "$kept/events" "/tasks/exit {\"container_id\":\"$1\"" &&
    sed --quiet "/$1/s,.* /tasks/exit ,,p" "$kept/events" >exit-event
}
