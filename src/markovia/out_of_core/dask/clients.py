"""Putting files or data in memory on a cluster, and connecting to one by its address."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from markovia.core import extras, threads
from markovia.core.types import Data
from markovia.data import Sequences, as_sequences
from markovia.out_of_core import spill
from markovia.out_of_core.chunks import Chunk, Chunks, MemoryChunks, Outline
from markovia.out_of_core.dask.cluster import Cluster, MissingChunk

MAX_CHUNK_STEPS = 1 << 20
_LOCAL_SETTINGS: dict[str, Any] = {
    # With no routes, the scheduler's and workers' own web servers have nothing to serve.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # By default Dask has glibc return every freed block at once, to be faulted in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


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
            raise ValueError(
                f"no Dask scheduler answers at {address}; give tcp://HOST:PORT, or local"
            ) from None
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
        data: Sequences = spill.cache(self.cache)[self.index]
        return data

    def store(self, data: Sequences) -> None:
        spill.cache(self.cache)[self.index] = data


class _ScatteredChunks(MemoryChunks):
    """Data in memory, cut into an equal number of chunks for each worker."""

    runner: Cluster

    def __init__(self, data: Sequences, cluster: Cluster) -> None:
        count = cluster.n_workers * -(-data.n_steps // (cluster.n_workers * MAX_CHUNK_STEPS))
        super().__init__(data, -(-data.n_steps // count))
        self.runner, self._local = cluster, MemoryChunks(data, self.size)

    @cached_property
    def outline(self) -> Outline:
        local, cache = self._local.outline, self.runner.new_cache(self)
        remote = [_ScatteredChunk(cache, at) for at in range(len(local.chunks))]
        for at, chunk in enumerate(local.chunks):
            self.runner.uploads[at] = remote[at].store, chunk.load()
        return local._replace(chunks=remote)

    def in_turn(self) -> Iterator[tuple[Sequences, bool]]:
        return self._local.in_turn()
