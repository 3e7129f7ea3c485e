"""Queues, and enqueueing from other processes."""

import math
from datetime import datetime, timedelta

import libmq
from python_case import PATIENCE, StoreCase, present, until, values


class Jobs(StoreCase):
    def test_the_end_of_a_block_settles_the_job(self) -> None:
        self.store.alter_queue("q", max_attempts=1)
        self.fill(b"works", b"breaks", b"interrupted")
        worker = self.store.worker("q")
        with present(worker.claim(0)):
            pass
        with self.assertRaises(ValueError), present(worker.claim(0)):
            raise ValueError("bad \0 \udcff input")
        with self.assertRaises(KeyboardInterrupt), present(worker.claim(0)):
            raise KeyboardInterrupt
        worker.flush()
        info = self.store.queue("q")
        self.assertEqual((info.completed, info.dead, info.ready), (1, 1, 1))
        self.assertRegex(self.store.peek("q", "dead")[0].reason, "^ValueError: bad .* input$")
        self.assertEqual(present(worker.claim(0)).attempts, 1)

    def test_options_reach_the_queue(self) -> None:
        self.store.ensure_queue("mail", "t", bindings=["mail.*"], max_attempts=math.inf, lease=90)
        self.assertEqual(self.store.queue("mail").options["bindings"], ("mail.*",))
        self.assertEqual(self.store.queue("mail").options["lease"], 90)
        self.assertRaises(libmq.ExistsError, self.store.ensure_queue, "q", "t", exist_ok=False)
        later = datetime.now() + timedelta(hours=1)
        self.producer.enqueue("t", "low", routing_key="mail.a", id="1")
        self.producer.enqueue("t", "duplicate", routing_key="mail.a", id="1")
        self.producer.enqueue("t", "high", routing_key="mail.b", priority=9)
        self.producer.enqueue("t", "other", routing_key="sms.a")
        self.producer.enqueue("t", "later", routing_key="mail.a", id="2", delay=later)
        self.producer.enqueue("t", "in an hour", routing_key="mail.a", id="3", delay=3600)
        worker = self.store.worker("mail")
        jobs = list(worker.jobs(0))
        self.assertEqual(
            [(job.value, job.id, job.routing_key, job.priority) for job in jobs],
            [(b"high", None, "mail.b", 9), (b"low", "1", "mail.a", 0)],
        )
        self.assertEqual(self.store.find_jobs("mail", "2")[0].due, round(later.timestamp() * 1000))
        self.assertEqual(self.store.cancel_job("mail", "2"), 1)
        self.assertEqual(self.store.retry_job("mail", "3"), 1)
        self.assertEqual(self.store.find_jobs("mail", "2"), [])
        self.assertRaises(libmq.NotFoundError, self.store.find_jobs, "nowhere", "2")
        self.assertEqual(values(worker.jobs(0)), [b"in an hour"])

    def test_jobs_are_retried_rejected_and_redriven(self) -> None:
        self.fill(b"a", b"b")
        worker = self.store.worker("q", max_jobs=2)
        first, second = worker.claim_many(5, 0)
        self.assertRaises(libmq.FullError, worker.claim, 0)
        first.fail(delay=0)
        second.reject("malformed")
        again = present(worker.claim(PATIENCE))
        self.assertEqual((again.value, again.attempts), (b"a", 2))
        again.reject()
        self.store.pause_queue("q")
        self.assertEqual((self.store.redrive("q"), worker.claim(0)), (2, None))
        self.store.resume_queue("q")
        present(worker.claim(PATIENCE)).reject()
        self.assertEqual((self.store.discard("q"), self.store.purge_queue("q")), (1, 1))

    def test_a_lease_runs_out(self) -> None:
        self.fill(b"a")
        worker = self.store.worker("q")
        job = present(worker.claim(0))
        job.extend(0.001)
        until(lambda: self.store.queue("q").leased == 0)
        self.assertRaises(libmq.ExpiredError, job.extend)

    def test_another_process_enqueues_and_administers(self) -> None:
        worker = self.store.worker("q")
        printed, _ = self.run_program(
            """
            with libmq.open(path, "sender") as store, store.producer() as producer:
                print(producer.enqueue("t", "from afar", id="7"), store.queue("q").topic)
            """
        )
        self.assertEqual(printed, "Ack(partition=None, offset=None) t\n")
        job = present(worker.claim(PATIENCE))
        self.assertEqual((job.value, job.id), (b"from afar", "7"))

    def test_an_enqueued_job_survives_a_kill_with_no_owner(self) -> None:
        self.store.close()
        program = """
            store = libmq.open(path, "sender")
            producer = store.producer()
            producer.enqueue("t", "kept")
            try:
                store.create_topic("u")
            except libmq.NoOwnerError:
                os.kill(os.getpid(), signal.SIGKILL)
            """
        self.run_program(program, status=-9)
        with libmq.open(self.path) as store, store.worker("q") as worker:
            self.assertEqual(values(worker.jobs(0)), [b"kept"])
