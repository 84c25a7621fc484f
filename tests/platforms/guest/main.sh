#!/usr/bin/env bash
# main.sh RESULTS
# Runs every scenario, inside the virtual machine. A scenario only acts and observes: it writes
# facts as files in its own folder under RESULTS, and the Rust tests judge them.
set -euo pipefail
results=$1

# This starts services and writes all over the root, so it must never run on a real host.
grep --quiet systemd.unit=payload.service /proc/cmdline

install_programs() {
  install /opt/bin/{lameduck,actor} /usr/bin/
  install /opt/bin/server /usr/local/bin/
  # Where `server` finds them in a container too.
  install /opt/bin/{actor,busybox} /
}

# A scenario that fails lacks the fact `finished`, and the others go on.
play() {
  local name=$1 began=$SECONDS
  mkdir -p "$results/$name"
  cd "$results/$name"
  if bash -euo pipefail "/opt/$name.sh" >transcript 2>&1 </dev/null; then
    touch finished
  fi
  echo "$name took $((SECONDS - began))s"
}

play_together() {
  local name
  for name; do
    play "$name" &
  done
  wait
}

install_programs
# The two examples use the same ports, so the platforms take turns.
play_together systemd/{example,notify,watchdog,ready-check,socket-activation,kill-mode}
play kubelet/node
if [[ -e $results/kubelet/node/finished ]]; then
  play_together kubelet/{example,message-after-stop,message-after-crash}
  # Alone, since it disturbs every pod.
  play kubelet/containerd-restart
fi
