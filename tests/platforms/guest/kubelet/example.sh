# shellcheck shell=bash
# A pod from the shipped Deployment is deleted during a slow request.

# shellcheck source=tests/platforms/guest/lib/pods.sh
source /opt/lib/pods.sh
# shellcheck source=tests/platforms/guest/lib/requests.sh
source /opt/lib/requests.sh

# The Deployment's template, with a name, the host's network and no registry to pull from.
example_as_a_static_pod() {
  printf 'apiVersion: v1\nkind: Pod\n'
  sed '1,/^  template:/d; s/^    //' /opt/examples/kubernetes.yaml |
    sed -e "/^metadata:/a\\  name: $pod" \
      -e '/^spec:/a\  hostNetwork: true' \
      -e 's/^\( *\)image: .*/&\n\1imagePullPolicy: Never/'
}

watch_exits
create_pod < <(example_as_a_static_pod)
container=$(ready_container_id)
stop_during_a_slow_request "$kept/log" delete_pod
eventually has_exited "$container"
