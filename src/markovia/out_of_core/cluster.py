"""Chunks on a Dask cluster, from files or from data in memory.

Each worker reads and caches its own chunks. A *round* is one task for each worker, which makes
all the calls on that worker's chunks.
"""

import pickle
import signal
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from markovia.core import extras, threads
from markovia.core.notes import on_command_line
from markovia.core.types import Data
from markovia.data import Sequences, as_sequences
from markovia.out_of_core import spill
from markovia.out_of_core.chunks import Call, Chunk, ChunkIndex, Chunks, MemoryChunks, Runner

MAX_WAIT = 60
"""Seconds to wait for a cluster that has no workers."""
_POLL_INTERVAL = 0.25
MAX_ATTEMPTS = 10
MAX_CHUNK_STEPS = 1 << 20
_LOCAL_SETTINGS: dict[str, Any] = {
    # With no routes, the scheduler's and workers' own web servers have nothing to serve.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # By default Dask has glibc return every freed block at once, to be faulted in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


class MissingChunk(Exception):
    """A worker lacks a chunk that only the driver has."""


class Cluster(Runner):
    """A chunk stays with the worker that first had it. A lost worker's go to the others."""

    is_parallel = True

    def __init__(self, client: Any) -> None:
        self.client = client
        self.uploads: dict[int, tuple[_ScatteredChunk, Sequences]] = {}
        """The chunks that a worker cannot read for itself, with their rows."""
        self.bytes_sent = self.bytes_received = self.n_rounds = 0
        self.n_workers = len(self._threads_by_worker())
        self._worker_of: dict[int, str] = {}

    def _threads_by_worker(self) -> dict[str, int]:
        if not (counts := self.client.nthreads()):
            # An adaptive cluster starts a worker only for a task that waits.
            demand, deadline = self.client.submit(int, pure=False), time.monotonic() + MAX_WAIT
            while not (counts := self.client.nthreads()) and time.monotonic() < deadline:
                time.sleep(_POLL_INTERVAL)
            demand.release()
        if not counts:
            raise OSError(f"the cluster has had no workers for {MAX_WAIT} seconds")
        return dict(sorted(counts.items()))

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
                    problem = "the cluster's workers keep dying; is their memory too small?"
                    raise OSError(problem) from None
                continue
            missing = (key for key in pending if isinstance(outcomes[key], MissingChunk))
            pending = {key: (_upload_and_call, *self.uploads[key], calls[key]) for key in missing}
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
            while not finished.acquire(timeout=_POLL_INTERVAL):
                self._threads_by_worker()  # Dask would wait for ever for workers that have left.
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


def _upload_and_call(chunk: "_ScatteredChunk", data: Sequences, call: Call) -> Any:
    spill.cache(chunk.cache)[chunk.index] = data
    function, *arguments = call
    return function(*arguments)


def on_cluster(data: Data, client: Any) -> Chunks:
    """The same data, to be worked on by the cluster of a `dask.distributed.Client`.

    `fit(data, client=client)` calls this. Call it yourself to score or decode on the cluster, or
    to let several fits share one reading of the files. The workers must see a scan's files under
    the same paths. Data in memory is sent out once.

    >>> import markovia as mk
    >>> mk.on_cluster([1, 2, 3], "localhost")
    Traceback (most recent call last):
    ValueError: client must be a dask.distributed.Client, not str
    """
    extras.require("distributed", "A cluster")
    from distributed import Client

    if not isinstance(client, Client):
        raise ValueError(f"client must be a dask.distributed.Client, not {type(client).__name__}")
    if isinstance(data, Chunks):
        if isinstance(data.runner, Cluster) and data.runner.client is client:
            return data
        if not isinstance(data, MemoryChunks):
            return data.run_by(Cluster(client))
        data = data.data
    return _ScatteredChunks(as_sequences(data), Cluster(client))


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at an address; or for "local", of a worker for each thread."""
    extras.require("distributed", "A cluster")
    import dask
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        target: Any = address
        if address == "local":
            stack.enter_context(dask.config.set(_LOCAL_SETTINGS))
            target = LocalCluster(
                n_workers=threads.get_threads(),
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                silence_logs=50,
            )
            stack.enter_context(target)
        try:
            client = stack.enter_context(Client(target, timeout=10, set_as_default=False))
        except (OSError, ValueError):
            problem = f"no Dask scheduler answers at {address}"
            raise ValueError(f"{problem}; give tcp://HOST:PORT, or local") from None
        if address == "local":
            client.run(_ignore_interrupts)
        yield client


def _ignore_interrupts() -> None:
    """A terminal sends Ctrl-C to the workers too. The driver closes them, with no tracebacks."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@dataclass(frozen=True)
class _ScatteredChunk(Chunk):
    """A chunk of the driver's data, which is uploaded to a worker that turns out to lack it."""

    cache: str
    index: int

    def load(self) -> Sequences:
        if self.index not in spill.cache(self.cache):
            raise MissingChunk
        return cast(Sequences, spill.cache(self.cache)[self.index])


class _ScatteredChunks(MemoryChunks):
    """Data in memory, cut into an equal number of chunks for each worker."""

    runner: Cluster

    def __init__(self, data: Sequences, cluster: Cluster) -> None:
        count = cluster.n_workers * -(-data.n_steps // (cluster.n_workers * MAX_CHUNK_STEPS))
        super().__init__(data, -(-data.n_steps // count))
        self.runner, self._local = cluster, MemoryChunks(data, self.size)

    @cached_property
    def index(self) -> ChunkIndex:
        local, cache = self._local.index, self.runner.new_cache(self)
        remote = [_ScatteredChunk(cache, at) for at in range(len(local.chunks))]
        for at, chunk in enumerate(local.chunks):
            self.runner.uploads[at] = remote[at], chunk.load()
        return local._replace(chunks=remote)

    def in_turn(self) -> Iterator[tuple[Sequences, bool]]:
        return self._local.in_turn()
