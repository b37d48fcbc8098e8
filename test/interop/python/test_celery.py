"""A real Celery worker, in a process of its own."""

import datetime
import subprocess
import sys
import time
import unittest

import tasks

PATIENCE = 60


def remove_topology():
    with tasks.app.connection_for_write() as connection:
        connection.default_channel.queue_delete(tasks.NAME)
        connection.default_channel.exchange_delete(tasks.NAME)


class Worker(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.addClassCleanup(remove_topology)
        command = ["celery", "--app=tasks", "worker", "--concurrency=2", f"--hostname=worker@{tasks.NAME}"]
        worker = subprocess.Popen([sys.executable, "-m", *command])
        cls.addClassCleanup(worker.wait, PATIENCE)
        cls.addClassCleanup(worker.terminate)
        # A first result shows that the worker has declared all that it needs.
        tasks.add.delay(0, 0).get(timeout=PATIENCE)

    def test_tasks_return_results(self):
        results = [tasks.add.delay(i, i) for i in range(20)]
        self.assertEqual([result.get(timeout=PATIENCE) for result in results], list(range(0, 40, 2)))

    def test_eta_task_waits_and_holds_up_no_other(self):
        eta = time.time() + 4
        later = tasks.report.apply_async(eta=datetime.datetime.fromtimestamp(eta, datetime.timezone.utc))
        sooner = tasks.report.delay().get(timeout=PATIENCE)
        later = later.get(timeout=PATIENCE)
        self.assertGreaterEqual(later["time"], eta)
        self.assertLess(sooner["time"], later["time"])
        self.assertEqual(later["deaths"] > 0, tasks.QUEUE_TYPE == "quorum", "did it go down the ladder?")

    def test_task_retries(self):
        self.assertEqual(tasks.succeed_on_third_try.delay().get(timeout=PATIENCE), 2)

    def test_worker_answers_remote_control(self):
        replies = tasks.app.control.ping(timeout=PATIENCE, limit=1)
        self.assertEqual(replies, [{f"worker@{tasks.NAME}": {"ok": "pong"}}])
