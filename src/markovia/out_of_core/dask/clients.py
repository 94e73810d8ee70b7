"""The ways onto a cluster: for files, for data in memory, and from an address."""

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
from markovia.out_of_core.dask.cluster import Absent, Cluster

WINDOW = 1 << 20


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
    return Scattered(as_sequences(data), Cluster(client))


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the scheduler at an address; or for "local", of a worker for each thread."""
    extras.require("distributed", "A cluster")
    import dask
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        target: Any = address
        if address == "local":
            # With no routes, the scheduler's and workers' own web servers have nothing to serve.
            roles = ("scheduler", "worker")
            stack.enter_context(
                dask.config.set({f"distributed.{r}.http.routes": [] for r in roles})
            )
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
class Held(Chunk):
    """Rows that the driver sends to a worker when it finds that it lacks them."""

    token: str
    index: int

    def rows(self) -> Sequences:
        if self.index not in spill.shelf(self.token):
            raise Absent
        found: Sequences = spill.shelf(self.token)[self.index]
        return found

    def keep(self, rows: Sequences) -> None:
        spill.shelf(self.token)[self.index] = rows


class Scattered(MemoryChunks):
    """Data in memory, in an equal number of windows for each worker."""

    def __init__(self, data: Sequences, cluster: Cluster) -> None:
        count = cluster.breadth * -(-data.n_steps // (cluster.breadth * WINDOW))
        super().__init__(data, -(-data.n_steps // count))
        self.runner = self.cluster = cluster

    @cached_property
    def outline(self) -> Outline:
        here, token = MemoryChunks(self.data, self.size).outline, self.runner.token(self)
        held = [Held(token, at) for at in range(len(here.shards))]
        self.cluster.supplies = {
            at: (held[at].keep, here.shards[at].rows()) for at in range(len(held))
        }
        return here._replace(shards=held)

    def in_turn(self) -> Iterator[tuple[Sequences, bool]]:
        return MemoryChunks(self.data, self.size).in_turn()
