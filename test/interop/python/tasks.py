"""A Celery application, shared by test_celery.py and the worker that it starts."""

import os
import time

from celery import Celery
from kombu import Exchange, Queue

NAME = os.environ["CELERY_QUEUE"]
QUEUE_TYPE = os.environ["CELERY_QUEUE_TYPE"]

app = Celery("tasks", broker=os.environ["AMQP_URL"], backend="rpc://")
app.conf.update(
    broker_transport_options={"confirm_publish": True},
    control_exchange=NAME,
    task_acks_late=True,
    task_default_queue=NAME,
    # With a quorum queue behind a topic exchange, a delayed task waits in the
    # broker's ladder of TTL queues. Otherwise the worker holds it unacknowledged.
    task_queues=[Queue(NAME, Exchange(NAME, "topic"), NAME, queue_arguments={"x-queue-type": QUEUE_TYPE})],
)


@app.task
def add(a: int, b: int) -> int:
    return a + b


@app.task(bind=True)
def report(self) -> dict:
    return {"time": time.time(), "deaths": len((self.request.headers or {}).get("x-death", []))}


@app.task(bind=True)
def succeed_on_third_try(self) -> int:
    if self.request.retries < 2:
        raise self.retry(countdown=0)
    return self.request.retries
