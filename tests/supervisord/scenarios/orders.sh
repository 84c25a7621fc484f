# shellcheck shell=sh
serve <<'CONF'
[program:one]
command=sh -c 'trap "echo HUP" HUP; echo out; echo err >&2; while :; do sleep 0.05; done'
[program:worker]
command=sleep 99
numprocs=2
process_name=%(program_name)s_%(process_num)02d
[program:crash]
command=false
autostart=false
startretries=0
[program:missing]
command=/no/such/file
autostart=false
startretries=0
[program:not_executable]
command=/etc/passwd
autostart=false
startretries=0
[group:both]
programs=a,b
[program:a]
command=sh -c 'seq 1000; exec sleep 99'
stdout_logfile=a.log
stderr_logfile=NONE
[program:b]
command=sleep 99
CONF
await one RUNNING
await both:b RUNNING
await worker:worker_01 RUNNING
for action in "start one" "tail one" "tail one stderr" "tail -9 both:a" "tail both:a stderr" "tail nothing" \
  "stop one" "stop one" "status one" "signal HUP one" "restart one" "signal HUP one" "signal NOPE one" "signal HUP nothing" \
  "stop worker" "stop worker:worker_00" "start worker:*" "restart both:b" "stop both:a" "stop both:" "start nothing" \
  "start nothing:" "stop nothing" "restart nothing" "start crash" "start missing" "start not_executable" "bogus" "version" \
  "avail" "clear one" "tail one" "clear nothing" "fg nothing" "fg crash" "maintail -1"; do
  set -f
  # shellcheck disable=SC2086
  ctl $action
done
ctl stop all | sort
ctl status one worker: both:
kill -QUIT "$(cat supervisord.pid)"
finish
