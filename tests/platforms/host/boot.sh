#!/usr/bin/env bash
# boot.sh LAMEDUCK ACTOR FOLDER
# Runs the scenarios under guest/ in a virtual machine, on those two static programs. FOLDER gets
# the machine's `console`, and a folder of facts for each scenario under `results`.
set -euo pipefail

lameduck=$(realpath "$1") actor=$(realpath "$2") folder=$(realpath "$3")
here=$(realpath "$(dirname "$0")")
machine=$("$here/build-disk.sh")

# Only a machine that hangs gets this far: the guest bounds each of its own waits.
TIME_LIMIT=20m

pack_payload() {
  cp -r "$here/../guest" payload
  cp -r "$here/../../../packaging/examples" payload/
  install -D "$lameduck" payload/bin/lameduck
  install "$actor" payload/bin/actor
  install "$(command -v busybox)" payload/bin/busybox
  "$here/pack-images.sh" payload/bin payload/images.tar
  tar -cf payload.tar -C payload .
}

# With -icount the guest's clock counts its instructions while it is busy. A loaded host then makes
# the run longer, but cannot make the guest miss a watchdog, a probe or a deadline.
run_machine() {
  timeout --foreground "$TIME_LIMIT" nice qemu-system-x86_64 \
    -nodefaults -nic none -display none -no-reboot -serial file:console \
    -accel tcg -icount shift=1 -m 2G \
    -kernel "$machine/kernel" \
    -append 'root=/dev/nvme0n1 rw rootwait console=ttyS0 mitigations=off quiet panic=-1 cryptomgr.notests systemd.show_status=no systemd.unit=payload.service' \
    -device nvme,serial=disk \
    -drive "id=root,if=none,format=raw,snapshot=on,file=$machine/disk" -device nvme-ns,drive=root \
    -drive id=payload,if=none,format=raw,file=payload.tar -device nvme-ns,drive=payload \
    -drive id=results,if=none,format=raw,file=results.tar -device nvme-ns,drive=results </dev/null
}

cd "$folder"
pack_payload
truncate --size 16M results.tar
run_machine || echo "qemu ended with code $?" >>console
mkdir results
tar -xmf results.tar -C results
