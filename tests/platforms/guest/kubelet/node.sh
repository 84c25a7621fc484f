# shellcheck shell=bash
# Starts containerd and the kubelet, for the other scenarios in this folder.

# shellcheck source=tests/platforms/guest/lib/waiting.sh
source /opt/lib/waiting.sh

# The kubelet refuses a loopback address as the node's.
NODE_IP=192.0.2.1
ip address add "$NODE_IP/32" dev lo

cat >/etc/containerd/config.toml <<'CONFIG'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "docker.io/library/pause:latest"
CONFIG
trap 'journalctl --output=cat --unit=containerd --unit=kubelet --lines=20' EXIT
systemctl start containerd
ctr --namespace k8s.io images import /opt/images.tar

mkdir -p /etc/kubernetes/manifests
systemd-run --unit=kubelet kubelet --config=/opt/kubelet/config.yaml --node-ip="$NODE_IP"
eventually curl --silent --fail --max-time 10 --output /dev/null http://127.0.0.1:10255/pods
