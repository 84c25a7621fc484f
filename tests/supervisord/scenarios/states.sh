# shellcheck shell=sh
serve <<'CONF'
[program:up]
command=cat
[program:done]
command=sh -c 'echo >>done.runs'
startsecs=0
[program:too_quick]
command=sh -c 'echo >>too_quick.runs'
autorestart=false
startretries=1
[program:accepted]
command=sh -c 'echo >>accepted.runs; exit 2'
startsecs=0
exitcodes=2
[program:zero_is_unexpected]
command=sh -c 'echo x >>zero.runs; [ $(wc -l <zero.runs) -lt 3 ] || exec sleep 99'
startsecs=0
exitcodes=2
[program:manual]
command=sleep 99
autostart=false
[program:slow]
command=sleep 99
startsecs=60
[program:daemonises]
command=sh -c 'sleep 99 & echo $! >>daemons'
startretries=1
[program:a_name_that_is_longer_than_the_column]
command=sh -c 'echo "$SUPERVISOR_ENABLED $SUPERVISOR_GROUP_NAME $SUPERVISOR_PROCESS_NAME $A $HOME $(id -u) $(umask) $PWD"; exec sleep 99'
environment=A="1,2"
process_name=p%(process_num)d
user=nobody
umask=027
directory=/
stdout_logfile=seen
CONF
await too_quick FATAL
await daemonises FATAL
await_lines zero.runs 3
await zero_is_unexpected RUNNING
await up RUNNING
ctl status
ctl status up slow
ctl status nothing no_group:
ctl status nothing manual
ctl pid up manual
ctl pid nothing
ctl pid
wc -l ./*.runs
cat seen
xargs kill <daemons && echo "both daemons were left running"
ctl shutdown
finish
ctl status
ctl start up
