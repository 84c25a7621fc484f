"""Moves each request's number from the queue to the record. Asked to stop, it empties the queue."""

import signal
import threading
import time

from redis import Redis

store = Redis(host="127.0.0.1", port=6380)
is_stopping = threading.Event()
signal.signal(signal.SIGTERM, lambda *_: is_stopping.set())


def work(number: bytes) -> None:
    time.sleep(0.002)
    store.rpush("written", number)


print("waiting for work")
while not is_stopping.is_set():
    if job := store.blpop("queue", timeout=1):
        work(job[1])
while number := store.lpop("queue"):
    work(number)
print("the queue is empty")
