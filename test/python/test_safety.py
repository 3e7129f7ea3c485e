"""Misuse, threads, forks, signals, and records that could be lost."""

import functools
import gc
import inspect
import pickle
import signal
import sys
import time
from typing import Any

import libmq
from python_case import PATIENCE, Case, StoreCase, in_thread, present, until_asleep, values


class Lifetimes(StoreCase):
    def test_messages_and_jobs_outlive_their_handles(self) -> None:
        records = [bytes([number]) * 100_000 for number in range(20)]
        self.fill(*records)
        with self.store.consumer("t") as consumer, self.store.worker("q") as worker:
            messages, jobs = list(consumer.messages(0)), list(worker.jobs(0))
            jobs[0].ack()
            for name in ("ack", "fail", "reject", "release", "extend"):
                settle = getattr(jobs[0], name)
                self.assertRaisesRegex(libmq.InvalidError, "already", settle)
        self.assertRaisesRegex(libmq.ClosedError, "worker is closed", jobs[1].ack)
        self.store.close()
        self.assertEqual((values(messages), values(jobs)), (records, records))

    def test_every_method_refuses_a_closed_handle(self) -> None:
        handles = [self.store, self.producer, self.store.consumer("t"), self.store.worker("q")]
        self.store.close()
        samples = {"records": ["x"], "to": 0, "before": 0, "limit": 1, "commit": True}
        for handle in handles:
            self.assertTrue(handle.closed)
            handle.close()
            for name, method in inspect.getmembers(handle, inspect.ismethod):
                if name.startswith("_") or name == "close":
                    continue
                arguments = {
                    item.name: samples.get(item.name, "t")
                    for item in inspect.signature(method).parameters.values()
                    if item.default is item.empty and item.kind is not item.VAR_KEYWORD
                    if item.kind is not item.VAR_POSITIONAL
                }
                with self.subTest(name), self.assertRaises(libmq.ClosedError):
                    result = method(**arguments)
                    result.__enter__() if name == "transaction" else next(result)

    def test_handles_are_not_copied_or_mixed_up(self) -> None:
        self.assertRaises(TypeError, pickle.dumps, self.producer)
        wrong: Any = self.producer
        self.assertRaisesRegex(TypeError, "consumer", libmq.Consumer.poll, wrong)
        self.fill(b"a")
        with libmq.open(self.path + "-other") as other, other.producer() as producer:
            job = present(self.store.worker("q").claim(0))
            with producer.transaction() as transaction:
                self.assertRaises(libmq.InvalidError, transaction.ack, job)
            job.ack()

    def test_calls_keep_no_objects(self) -> None:
        consumer, worker = self.store.consumer("t"), self.store.worker("q", lease=60)

        def blocks_after_a_round() -> int:
            for _ in range(200):
                self.producer.send("t", bytearray(b"v"), headers={"name": "value"}, timestamp=5)
                self.assertRaises(libmq.NotFoundError, self.producer.send_many, "u", [b"a"])
                self.store.queue("q"), self.store.topic("t")
            self.producer.flush()
            list(consumer.messages(0))
            for job in worker.jobs(0):
                job.ack(wait=False)
            gc.collect()
            return sys.getallocatedblocks()

        counts = [blocks_after_a_round() for _ in range(5)]
        self.assertLess(counts[-1] - counts[-2], 150, counts)


class Threads(StoreCase):
    def test_a_wait_lets_other_threads_run_and_use_the_handle(self) -> None:
        self.fill(b"a")
        worker = self.store.worker("q")
        job = present(worker.claim(0))
        waiting = in_thread(worker.claim, blocks=True)
        job.ack()
        self.assertIsNone(worker.claim(0))
        self.fill(b"b")
        self.assertEqual(present(waiting.result(PATIENCE)).value, b"b")

    def test_a_wakeup_or_a_close_ends_a_wait(self) -> None:
        consumer, worker = self.store.consumer("t"), self.store.worker("q")
        polling = in_thread(consumer.poll, blocks=True)
        consumer.wakeup()
        self.assertRaises(libmq.WokenError, polling.result, PATIENCE)
        worker.wakeup()
        self.assertEqual(list(worker), [])
        polling = in_thread(consumer.poll, blocks=True)
        working = in_thread(lambda: list(worker), blocks=True)
        self.store.close()
        self.assertRaises(libmq.ClosedError, polling.result, PATIENCE)
        self.assertEqual(working.result(PATIENCE), [])

    def test_threads_that_share_handles_get_each_record_once(self) -> None:
        consumer, worker = self.store.consumer("t", group="g"), self.store.worker("q")

        def work(thread: int) -> list[tuple[bytes | None, bytes | None]]:
            seen = []
            for number in range(200):
                self.producer.send("t", f"{thread} {number}")
                self.producer.flush()
                job = present(worker.claim(PATIENCE))
                job.ack(wait=False)
                seen.append((job.value, present(consumer.poll(PATIENCE)).value))
                consumer.commit(wait=False)
            return seen

        threads = [in_thread(functools.partial(work, thread)) for thread in range(4)]
        seen = [pair for thread in threads for pair in thread.result(PATIENCE)]
        self.assertEqual([len(set(column)) for column in zip(*seen)], [800, 800])

    def test_a_close_may_race_with_any_call(self) -> None:
        self.store.close()
        for _ in range(10):
            store = libmq.open(self.path)
            producer, consumer = store.producer(), store.consumer("t", group="g")
            worker = store.worker("q")

            def transact() -> None:
                with producer.transaction(consumer):
                    consumer.poll(0)
                    producer.send("t", "x")

            def repeat(call: Any) -> None:
                while True:
                    call()
                    time.sleep(0)

            def ack() -> None:
                present(worker.claim()).ack()

            calls = [transact, ack, ack, store.queues, lambda: store.consumer("t").close()]
            threads = [in_thread(functools.partial(repeat, call)) for call in calls]
            with store.consumer("t", start_at_end=True) as watcher:
                watcher.poll(PATIENCE)
            closers = [in_thread(store.close) for _ in range(2)]
            for thread in threads:
                error = thread.exception(PATIENCE)
                self.assertIsInstance(error, (libmq.ClosedError, libmq.AbortedError))
            for closer in closers:
                closer.result(PATIENCE)


OPEN = """
import resource, threading
store = libmq.open(path)
store.ensure_topic("t")
store.ensure_queue("q", "t")
def break_writes():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1, -1))
"""


class Processes(Case):
    def test_ctrl_c_ends_each_wait(self) -> None:
        child = self.start(
            OPEN
            + """
signal.signal(signal.SIGINT, signal.default_int_handler)
store.ensure_topic("m", durability="memory", memory_bytes="256KiB")
consumer, worker, idle = store.consumer("t"), store.worker("q"), store.consumer("m")
producer = store.producer(timeout=None)
records = [bytes(10_000)] * 100
for wait in (consumer.poll, lambda: list(worker), lambda: producer.send_many("m", records)):
    try:
        print("waiting", flush=True)
        wait()
    except KeyboardInterrupt:
        print("interrupted", flush=True)
signal.signal(signal.SIGINT, lambda *_: store.close())
print("waiting", flush=True)
print("interrupted" if list(worker) == [] else "")
"""
        )
        output = present(child.stdout)
        for _ in range(4):
            self.assertEqual(output.readline(), "waiting\n")
            until_asleep(child.pid)
            child.send_signal(signal.SIGINT)
            self.assertEqual(in_thread(output.readline).result(PATIENCE), "interrupted\n")
        self.assertEqual(child.wait(PATIENCE), 0)

    def test_a_child_is_refused_the_handles_and_leaves_them_working(self) -> None:
        printed, _ = self.run_program(
            OPEN
            + """
producer, consumer, worker = store.producer(), store.consumer("t"), store.worker("q")
producer.enqueue("t", "parent")
job = worker.claim()
waiter = threading.Thread(target=lambda: print(worker.claim().value))
waiter.start()
if os.fork() == 0:
    for call in (store.topics, producer.flush, consumer.poll, worker.claim, worker.wakeup, job.ack):
        try:
            sys.exit(f"{call} gave {call()}")
        except libmq.ForkedError:
            pass
    worker.close()
    del consumer
    with libmq.open(path, "sender") as sender, sender.producer() as producer:
        producer.enqueue("t", "child")
    sys.exit()
assert os.wait()[1] == 0
waiter.join()
job.ack()
"""
        )
        self.assertEqual((printed, self.stored()), ("b'child'\n", [b"parent", b"child"]))

    def test_unclosed_handles_are_flushed(self) -> None:
        _, complaints = self.run_program(
            OPEN
            + """
store.producer().send("t", "collected")
kept = store.producer()
kept.send("t", "at exit")
for target in (lambda: list(store.worker("q")), lambda: list(store.consumer("t"))):
    threading.Thread(target=target, daemon=True).start()
"""
        )
        self.assertIn("ResourceWarning: unclosed libmq producer", complaints)
        self.assertEqual(self.stored(), [b"collected", b"at exit"])

    def test_a_lost_record_is_never_silent(self) -> None:
        ways = {
            "with store.producer() as p: break_writes(); p.send('t', 'x')": 120,
            "with store: p = store.producer(); break_writes(); p.send('t', 'x')": 1,
            "p = store.producer(); break_writes(); p.enqueue('t', 'x')": 1,
            "break_writes(); store.producer().send('t', 'x'); os._exit(0)": 0,
            "p = store.producer(); break_writes(); p.send('t', 'x')": 120,
            "p = store.producer(); break_writes(); p.send('t', 'x'); del p, store": 120,
        }
        for way, status in ways.items():
            with self.subTest(way):
                _, complaints = self.run_program(OPEN + way, status)
                self.assertIn("libmq.NotWrittenError", complaints)

    def test_a_sender_s_enqueue_fails_though_another_flush_hears_first(self) -> None:
        printed, _ = self.run_program(
            OPEN
            + """
producer = libmq.open(path, "sender").producer()
producer.enqueue("t", "a")
flush = producer.flush
def flush_second():
    other = threading.Thread(target=flush)
    other.start()
    other.join()
    flush()
producer.flush = flush_second
break_writes()
try:
    producer.enqueue("t", "b")
except libmq.UnknownOutcomeError:
    print("not acknowledged", flush=True)
os._exit(0)
"""
        )
        self.assertEqual(printed, "not acknowledged\n")

    def test_failed_records_can_be_sent_again(self) -> None:
        printed, _ = self.run_program(
            OPEN
            + """
producer = store.producer()
producer.enqueue("t", "a")
break_writes()
try:
    producer.send("t", "b")
    producer.flush()
except OSError as error:
    print(os.strerror(error.errno), producer.failures())
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
producer.enqueue("t", "b")
"""
        )
        self.assertEqual((printed, self.stored()), ("File too large [1]\n", [b"a", b"b"]))
