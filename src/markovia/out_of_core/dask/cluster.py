"""The runner for a Dask cluster.

Each worker reads and caches its own chunks. A *round* is one task for each worker, which makes
all the calls on that worker's chunks.
"""

import pickle
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from markovia.core import threads
from markovia.core.notes import on_command_line
from markovia.out_of_core import spill
from markovia.out_of_core.chunks import Call, Runner

MAX_WAIT = 60
"""Seconds to wait for a cluster that has no workers."""
MAX_ATTEMPTS = 10


class MissingChunk(Exception):
    """A worker lacks a chunk that only the driver has."""


class Cluster(Runner):
    """A chunk stays with the worker that first had it. A lost worker's go to the others."""

    is_parallel = True

    def __init__(self, client: Any) -> None:
        self.client = client
        self.uploads: dict[int, Call] = {}
        """By chunk: the call that gives a worker rows which it cannot read for itself."""
        self.bytes_sent = self.bytes_received = self.n_rounds = 0
        self.n_workers = len(self._threads_by_worker())
        self._worker_of: dict[int, str] = {}

    def _threads_by_worker(self) -> dict[str, int]:
        if not (counts := self.client.nthreads()):
            try:
                self.client.wait_for_workers(1, MAX_WAIT)
            except TimeoutError:
                raise OSError(f"the cluster has had no workers for {MAX_WAIT} seconds") from None
        return dict(sorted((counts or self.client.nthreads()).items()))

    def run(self, calls: Mapping[int, Call]) -> Iterator[Any]:
        from distributed import KilledWorker

        outcomes: dict[int, Any] = {}
        pending = dict(calls)
        for attempt in range(MAX_ATTEMPTS):
            if not pending:
                break
            try:
                outcomes |= self._round(pending)
            except KilledWorker:
                if attempt > 1:
                    raise OSError(
                        "the cluster's workers keep dying; is their memory too small?"
                    ) from None
                continue
            missing = (key for key in pending if isinstance(outcomes[key], MissingChunk))
            pending = {key: (_call_both, self.uploads[key], calls[key]) for key in missing}
        for key in calls:
            if isinstance(outcomes[key], Exception):
                raise outcomes[key]
            yield outcomes.pop(key)

    def _assign(self, calls: Mapping[int, Call]) -> dict[str, dict[int, Call]]:
        """The calls by worker. A chunk moves only if its worker is gone or is overloaded."""
        n_threads, previous = self._threads_by_worker(), self._worker_of
        keys, loads = sorted(previous.keys() | calls.keys()), dict.fromkeys(n_threads, 0)
        per_thread, self._worker_of = len(keys) / sum(n_threads.values()), {}
        for key, worker in previous.items():
            if worker in n_threads and loads[worker] < per_thread * n_threads[worker]:
                self._worker_of[key] = worker
                loads[worker] += 1
        for key in keys:
            if key not in self._worker_of:
                self._worker_of[key] = idlest = min(loads, key=lambda w: loads[w] / n_threads[w])
                loads[idlest] += 1
        by_worker: dict[str, dict[int, Call]] = {}
        for key, call in calls.items():
            by_worker.setdefault(self._worker_of[key], {})[key] = call
        return by_worker

    def _round(self, calls: Mapping[int, Call]) -> dict[int, Any]:
        futures = [self._submit(*assigned) for assigned in self._assign(calls).items()]
        # After a Ctrl-C, waiting inside Dask would leave it a coroutine to warn about.
        finished = threading.Semaphore(0)
        for future in futures:
            future.add_done_callback(lambda _: finished.release())
        for _ in futures:
            finished.acquire()
        replies = self.client.gather(futures)
        self.n_rounds += 1
        self.bytes_received += sum(map(len, replies))
        return {key: outcome for reply in replies for key, outcome in pickle.loads(reply).items()}

    def _submit(self, worker: str, calls: Mapping[int, Call]) -> Any:
        import cloudpickle  # Unlike pickle, it can send a family that was defined in a notebook.

        payload = cloudpickle.dumps((calls, on_command_line.get()))
        self.bytes_sent += len(payload)
        key = f"markovia-{uuid.uuid4().hex}"
        return self.client.submit(_task, payload, key=key, workers=worker, allow_other_workers=True)

    def clear_cache(self, name: str) -> None:
        """The garbage collector calls this, on any thread, so it must not wait."""
        spill.clear(name)
        if self.client.status == "running":
            with suppress(RuntimeError):
                self.client.loop.add_callback(self._clear_on_workers, name)

    async def _clear_on_workers(self, name: str) -> None:
        with suppress(Exception):  # A cluster that has closed has no caches left.
            await self.client.run(spill.clear, name, on_error="ignore")


def _task(payload: bytes) -> bytes:
    """On a worker: the result of each call, or the error that it raised."""
    import cloudpickle
    from distributed import get_worker

    calls, is_command = pickle.loads(payload)
    on_command_line.set(is_command)
    outcomes = {}
    with threads.limited(get_worker().state.nthreads):
        for key, (function, *arguments) in calls.items():
            try:
                outcomes[key] = function(*arguments)
            except (ValueError, MissingChunk) as error:
                outcomes[key] = error
    return bytes(cloudpickle.dumps(outcomes))


def _call_both(first: Call, second: Call) -> Any:
    first[0](*first[1:])
    return second[0](*second[1:])
