# shellcheck shell=sh
# A scenario prints what it sees. That must be the same under supervisord and under lameduck.

# Starts the server with the programs on standard input, which are kept in programs.ini.
serve() {
  cat >programs.ini
  cat >supervisord.conf <<'CONF'
[supervisord]
childlogdir=%(here)s
[unix_http_server]
file=%(here)s/socket
[supervisorctl]
serverurl=unix://%(here)s/socket
[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface
[include]
files=programs.ini
CONF
  supervisord -n -c supervisord.conf >server.log 2>&1 &
  server=$!
  until supervisorctl -c supervisord.conf pid >/dev/null; do sleep 0.05; done
}

ctl() {
  echo "\$ $*"
  supervisorctl -c supervisord.conf "$@" >output 2>&1
  echo "code $?" >>output
  sed -E "s/pid [0-9]+, uptime 0:[0-9:]+/pid and uptime/; s/[A-Z][a-z]{2} [0-9]{2} [0-9:]{5} [AP]M/a time/; s/^[1-9][0-9]*$/a pid/; s|$PWD|here|" output
}

await() {
  until supervisorctl -c supervisord.conf status "$1" | grep -q " $2 "; do sleep 0.05; done
}

await_lines() {
  until [ "$(grep -c "${3:-.}" "$1" 2>/dev/null)" -ge "$2" ] 2>/dev/null; do sleep 0.05; done
}

finish() {
  wait "$server"
  echo "the server exits $?"
  ls supervisord.pid socket 2>/dev/null
}
