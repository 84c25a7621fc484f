#!/usr/bin/env bash
# Prints a folder with a kernel and a disk that holds systemd, containerd and the kubelet, and first
# builds it if it is missing. The disk holds nothing of lameduck's, so only a change to this file
# makes it stale. Needs root on Debian, mmdebstrap, kmod, e2fsprogs and micromamba.
set -euo pipefail

PACKAGES=systemd,systemd-sysv,dbus,kmod,containerd,runc,iproute2,procps,curl,mount,jq
KUBELET=kubernetes-node=1.34

cache=${XDG_CACHE_HOME:-$HOME/.cache}/lameduck-test
machine=$cache/machine-$(cksum <"$0" | cut -d' ' -f1)

# Unpacked, not installed: with an NVMe disk it needs no initrd, and so no udev.
add_kernel() {
  local package
  package=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
  apt-get -qq -o APT::Sandbox::User=root download "$package"
  dpkg-deb --extract "$package"_*.deb kernel
  mv kernel/boot/vmlinuz-* machine/kernel
  mv "$(find kernel -type d -path '*/lib/modules')" root/usr/lib/
  depmod --basedir root "${package#linux-image-}"
}

add_kubelet() {
  micromamba create --quiet --yes --prefix "$PWD/conda" --override-channels --channel conda-forge "$KUBELET"
  install conda/bin/kubelet root/usr/bin/
}

# The disk's second namespace brings a tar file with the tests, and its third takes the results.
add_boot_unit() {
  cat >root/etc/systemd/system/payload.service <<'UNIT'
[Unit]
Wants=dbus.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate

[Service]
Type=oneshot
RuntimeDirectory=results
ExecStart=tar -xf /dev/nvme0n2 -C /opt
ExecStart=/opt/main.sh /run/results
ExecStopPost=tar -cf /dev/nvme0n3 -C /run/results .
ExecStopPost=sync /dev/nvme0n3
StandardOutput=tty
UNIT
  echo node >root/etc/hostname
  echo '127.0.0.1 localhost node' >root/etc/hosts
  : >root/etc/resolv.conf
}

build() {
  mkdir machine
  mmdebstrap --quiet --mode=root --skip=chroot/mount --variant=essential --include="$PACKAGES" bookworm root
  add_kernel
  add_kubelet
  add_boot_unit
  mkfs.ext4 -q -E lazy_itable_init=0 -d root machine/disk 2G
  # Another run may have got there first.
  mv --no-target-directory machine "$machine" || [[ -d $machine ]]
}

if [[ ! -d $machine ]]; then
  mkdir -p "$cache"
  work=$(mktemp -d "$cache/building.XXXXXX")
  trap 'rm -rf --one-file-system "$work"' EXIT
  chmod 755 "$work"
  cd "$work"
  build >&2
fi
echo "$machine"
