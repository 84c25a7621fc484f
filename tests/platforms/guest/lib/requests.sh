# shellcheck shell=bash
# Traffic for the two examples, which serve on 8080 and show readiness on 8081.

# Longer than the examples' delay, and shorter than their delay and drain together.
SLOW_REQUEST_MS=12000

readiness_is() {
  curl --silent --max-time 10 --output readiness http://127.0.0.1:8081/readyz && holds readiness "$1"
}

# stop_during_a_slow_request LOG COMMAND...
# LOG is the file with the server's output, and COMMAND asks for the stop without waiting for it.
stop_during_a_slow_request() {
  local log=$1
  shift
  eventually readiness_is ready
  mv readiness readiness-before-stop

  curl --silent --show-error --max-time "$PATIENCE" --write-out ' %{http_code}' \
    "http://127.0.0.1:8080/$SLOW_REQUEST_MS" >response &
  local request=$!
  eventually holds "$log" 'request began'

  "$@"
  eventually readiness_is stopping
  cp response response-when-stopping
  wait "$request" || true
}
