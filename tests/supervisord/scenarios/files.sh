# shellcheck shell=sh
program() {
  printf '[program:%s]\ncommand=sh -c "echo %s >>%s.runs; exec sleep 99"\nstartsecs=0\n' "$1" "${2:-x}" "$1"
}
{ program same && program changed && program gone && program stopped; } >first
serve <first
await stopped RUNNING
ctl stop stopped
ctl remove same stopped
ctl add stopped same
await stopped RUNNING
ctl stop stopped
ctl reread
{ program same && program changed new && program stopped && program added && program later; } >programs.ini
ctl reread
ctl status
ctl update added
ctl update nothing
ctl update
await changed RUNNING
await later RUNNING
ctl status
kill -HUP "$(cat supervisord.pid)"
await_lines stopped.runs 3
await stopped RUNNING
ctl reload
await_lines stopped.runs 4
await stopped RUNNING
grep . same.runs changed.runs gone.runs
: >programs.ini
ctl update | sort
ctl status
kill "$(cat supervisord.pid)"
finish
