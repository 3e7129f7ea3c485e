"""libmq.aio."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable
from typing import Any

import libmq
import libmq.aio
from python_case import PATIENCE, Case, present


def with_store(test: Callable[[Any, libmq.aio.Store], Awaitable[None]]) -> Callable[[Any], None]:
    """Runs a coroutine on a store with the topic "t" and its queue "q"."""

    async def run(case: "Asyncio") -> None:
        problems: list[dict[str, Any]] = []
        asyncio.get_running_loop().set_exception_handler(lambda _, item: problems.append(item))
        async with await libmq.aio.open(case.path) as store:
            await store.ensure_topic("t")
            await store.ensure_queue("q", "t")
            await asyncio.wait_for(test(case, store), PATIENCE)
        case.assertEqual(problems, [])

    return functools.wraps(test)(lambda case: asyncio.run(run(case)))


async def yield_times(count: int) -> None:
    for _ in range(count):
        await asyncio.sleep(0)


class Asyncio(Case):
    @with_store
    async def test_waiting_tasks_get_what_others_send(self, store: libmq.aio.Store) -> None:
        producer, worker = await store.producer(), await store.worker("q")
        consumer = await store.consumer("t", group="g")
        self.assertEqual((await consumer.poll(0.01), await worker.claim(0)), (None, None))

        async def work() -> bytes | None:
            job = await worker.claim()
            assert job
            async with job:
                return job.value

        polls = asyncio.gather(*(consumer.poll() for _ in range(50)))
        claims = asyncio.gather(*(work() for _ in range(50)))
        await yield_times(5)
        records = [b"%d" % number for number in range(50)]
        acks = await asyncio.gather(*(producer.enqueue("t", record) for record in records))
        self.assertEqual(acks, [libmq.Ack(0, number) for number in range(50)])
        self.assertCountEqual([message.value for message in await polls], records)
        self.assertCountEqual(await claims, records)
        await consumer.commit()
        self.assertEqual((await store.group_positions("g"))[0].lag, 0)
        self.assertEqual((await store.queue("q")).completed, 50)

    @with_store
    async def test_a_cancellation_at_any_point_loses_nothing(self, store: libmq.aio.Store) -> None:
        producer, worker = await store.producer(), await store.worker("q")
        consumer = await store.consumer("t")
        for steps in range(12):
            await producer.enqueue("t", str(steps))
            takes: list[Any] = [consumer.poll, worker.claim]
            for take in takes:
                task = asyncio.ensure_future(take())
                await yield_times(steps)
                task.cancel()
                await asyncio.wait([task])
                item = await take() if task.cancelled() else task.result()
                self.assertEqual(item.value, b"%d" % steps)
            self.assertEqual(item.attempts, 1)

    @with_store
    async def test_a_cancelled_job_is_released(self, store: libmq.aio.Store) -> None:
        producer, worker = await store.producer(), await store.worker("q")
        await producer.enqueue("t", "a")
        began = asyncio.Event()

        async def work() -> None:
            async for job in worker:
                async with job:
                    began.set()
                    await asyncio.Event().wait()

        task = asyncio.ensure_future(work())
        await began.wait()
        task.cancel()
        await asyncio.wait([task])
        self.assertEqual(present(await worker.claim(0)).attempts, 1)

    @with_store
    async def test_a_close_ends_the_waits(self, store: libmq.aio.Store) -> None:
        consumer, worker = await store.consumer("t"), await store.worker("q")

        async def read() -> list[libmq.Message]:
            return [message async for message in consumer]

        reading, claiming = asyncio.ensure_future(read()), asyncio.ensure_future(worker.claim())
        await yield_times(5)
        await store.close()
        self.assertEqual(await reading, [])
        with self.assertRaises(libmq.ClosedError):
            await claiming

    @with_store
    async def test_a_producer_waits_for_room(self, store: libmq.aio.Store) -> None:
        await store.create_topic("m", durability="memory", memory_bytes="256KiB")
        consumer, producer = await store.consumer("m"), await store.producer(timeout=None)
        records = [bytes([number]) * 10_000 for number in range(100)]
        sending = asyncio.ensure_future(producer.send_many("m", records))
        self.assertEqual([present(await consumer.poll()).value for _ in records], records)
        await sending
        with self.assertRaises(libmq.FullError) as caught:
            await (await store.producer(timeout=0.01)).send_many("m", records)
        self.assertGreater(caught.exception.accepted, 0)
        await store.alter_topic("m", when_full="reject")
        with self.assertRaises(libmq.FullError):
            await producer.send_many("m", records)

    def test_untaken_acks_do_not_hold_a_producer_up(self) -> None:
        async def run() -> None:
            async with await libmq.aio.open(self.path, memory_bytes=256 * 1024) as store:
                await store.ensure_topic("t")
                producer = await store.producer()
                for _ in range(10_000):
                    await producer.send("t", "x")

        asyncio.run(run())
        self.assertEqual(len(self.stored()), 10_000)

    @with_store
    async def test_a_transaction_commits_or_aborts(self, store: libmq.aio.Store) -> None:
        await store.create_topic("out")
        producer, worker = await store.producer(), await store.worker("q")
        consumer = await store.consumer("t", group="g")
        await producer.enqueue("t", "a")
        with contextlib.suppress(KeyError):
            async with producer.transaction(consumer):
                await producer.send("out", present(await consumer.poll()).value)
                raise KeyError
        async with producer.transaction(consumer) as transaction:
            await producer.send("out", present(await consumer.poll()).value)
            await transaction.ack(present(await worker.claim()))
        self.assertEqual((self.stored("out"), (await store.queue("q")).completed), ([b"a"], 1))

    @with_store
    async def test_aborted_records_are_not_reported_as_lost(self, store: libmq.aio.Store) -> None:
        async with await store.producer() as producer:
            for _ in range(100):
                async with producer.transaction() as transaction:
                    await producer.send_many("t", ["x"] * 100)
                    await transaction.abort()
            await producer.enqueue("t", "kept")
        self.assertEqual(self.stored(), [b"kept"])

    @with_store
    async def test_a_sender_in_another_process_wakes_a_task(self, store: libmq.aio.Store) -> None:
        worker = await store.worker("q")
        claiming = asyncio.ensure_future(worker.claim())
        program = """
            import asyncio, libmq.aio
            async def main():
                async with await libmq.aio.open(path, "sender") as store:
                    producer = await store.producer()
                    await producer.enqueue("t", "from afar")
            asyncio.run(main())
            """
        await asyncio.to_thread(self.run_program, program)
        self.assertEqual(present(await claiming).value, b"from afar")

    def test_a_failure_is_raised_even_if_no_task_awaits_it(self) -> None:
        printed, complaints = self.run_program(
            """
            import asyncio, libmq.aio, resource
            async def main():
                store = await libmq.aio.open(path)
                await store.ensure_topic("t")
                one, two, three, unclosed = [await store.producer() for _ in range(4)]
                resource.setrlimit(resource.RLIMIT_FSIZE, (1, -1))
                for producer in (two, three, unclosed):
                    await producer.send("t", "x")
                for call in (lambda: one.enqueue("t", "x"), two.flush, two.flush, three.close):
                    try:
                        print(await call())
                    except libmq.NotWrittenError:
                        print("lost")
            asyncio.run(main())
            """,
            status=120,
        )
        self.assertEqual(printed.split(), ["lost", "lost", "None", "lost"])
        self.assertIn("libmq.NotWrittenError", complaints)
