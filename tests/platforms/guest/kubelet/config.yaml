# A kubelet with no cluster and no network card.
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
staticPodPath: /etc/kubernetes/manifests
cgroupDriver: cgroupfs
makeIPTablesUtilChains: false
enableServer: false
address: 127.0.0.1
readOnlyPort: 10255
authentication:
  webhook:
    enabled: false
authorization:
  mode: AlwaysAllow
# The disk is small, and an image that was collected could not be pulled again.
imageGCHighThresholdPercent: 100
evictionHard:
  nodefs.available: 0%
