# shellcheck shell=sh
cat >listener.py <<'PYTHON'
import os, signal, sys
from supervisor import childutils
rejected = False
while True:
    header, payload = childutils.listener.wait()
    name = header["eventname"]
    if name == "PROCESS_STATE_BACKOFF" and not rejected:
        rejected = True
        childutils.listener.fail()
        continue
    with open("events", "a") as file:
        print(header["ver"], header["server"], header["pool"], name, repr(payload), file=file)
    childutils.listener.ok()
PYTHON
serve <<'CONF'
[eventlistener:record]
command=/usr/bin/python3 listener.py
events=PROCESS_STATE,PROCESS_LOG,TICK_5
buffer_size=100
[eventlistener:quit]
command=sh -c 'printf "READY\n"; while read line; do until grep -q FATAL events; do sleep 0.05; done; kill -QUIT $(cat supervisord.pid); done </dev/stdin'
events=PROCESS_STATE_FATAL
[program:job]
command=sh -c 'echo é; sleep 1.5; echo oops >&2; sleep 1.5; exit 3'
autostart=false
autorestart=false
stdout_events_enabled=true
stderr_events_enabled=true
stderr_logfile=job.log
[program:server]
command=sleep 99
autostart=false
[program:crash]
command=false
autostart=false
startretries=1
startsecs=30
CONF
ctl start job
ctl start server
ctl restart server
await job EXITED
ctl stop server
await_lines events 1 TICK_5
supervisorctl -c supervisord.conf start crash >/dev/null
finish
for name in job.*from_state job.*channel server crash; do
  grep "processname:$name" events | sed -E 's/pid:[1-9][0-9]*/pid/'
done
grep -m 1 TICK events | sed -E 's/when:[0-9]*[05]/a multiple of 5/'
