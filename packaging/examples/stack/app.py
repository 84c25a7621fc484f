"""Numbers each request, works on it for a moment, and queues it in Redis."""

import time
from collections.abc import Callable

from redis import Redis

store = Redis(host="127.0.0.1", port=6380)


def app(environ: dict[str, object], start_response: Callable[..., object]) -> list[bytes]:
    body = b"ok"
    if environ["PATH_INFO"] != "/health":
        body = b"%d" % store.incr("accepted")
        time.sleep(0.3)
        store.rpush("queue", body)
    start_response("200 OK", [("Content-Type", "text/plain")])
    return [body]
