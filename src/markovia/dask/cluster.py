"""Each worker reads and keeps its own pieces, and gets one task for them all in each round."""

import ctypes
import pickle
import platform
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from markovia.core import extras, shelves, threads
from markovia.core.notes import on_command_line
from markovia.core.types import Data
from markovia.sequences import Sequences, as_sequences
from markovia.sequences.pieces import Call, Outline, Pieces, Runner, Shard, Windows

PATIENCE = 60
"""Seconds to wait for a cluster that has no workers."""
WINDOW = 1 << 20
ATTEMPTS = 10


def on_cluster(data: Data, client: Any) -> Pieces:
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
    if isinstance(data, Pieces):
        if isinstance(data.runner, Cluster) and data.runner.client is client:
            return data
        if not isinstance(data, Windows):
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
        yield client


class Absent(Exception):
    """A worker lacks rows that only the driver has."""


class Cluster(Runner):
    """Pieces stay with the worker that first had them. Those of a lost one go to the others."""

    is_parallel = True

    def __init__(self, client: Any) -> None:
        self.client = client
        self.homes: dict[int, str] = {}
        self.supplies: dict[int, Call] = {}
        """By piece: the call that gives a worker rows which it cannot read for itself."""
        self.bytes_sent = self.bytes_received = self.n_rounds = 0
        self.breadth = len(self._workers())

    def _workers(self) -> dict[str, int]:
        """The threads of each."""
        if not (found := self.client.nthreads()):
            try:
                self.client.wait_for_workers(1, PATIENCE)
            except TimeoutError:
                raise OSError(f"the cluster has had no workers for {PATIENCE} seconds") from None
        return dict(sorted((found or self.client.nthreads()).items()))

    def run(self, calls: Mapping[int, Call]) -> Iterator[Any]:
        from distributed import KilledWorker

        outcomes: dict[int, Any] = {}
        lacking: set[int] = set()
        for attempt in range(ATTEMPTS):
            if not (left := [key for key in calls if key not in outcomes]):
                break
            wanted = {
                k: (_both, self.supplies[k], calls[k]) if k in lacking else calls[k] for k in left
            }
            try:
                found = self._round(wanted)
            except KilledWorker:
                if attempt > 1:
                    raise OSError(
                        "the cluster's workers keep dying; is their memory too small?"
                    ) from None
                continue
            lacking = {key for key, outcome in found.items() if isinstance(outcome, Absent)}
            outcomes |= {key: outcome for key, outcome in found.items() if key not in lacking}
        for key in calls:
            if isinstance(outcomes[key], Exception):
                raise outcomes[key]
            yield outcomes.pop(key)

    def _round(self, calls: Mapping[int, Call]) -> dict[int, Any]:
        workers, shares = self._workers(), dict[str, dict[int, Call]]()
        loads = dict.fromkeys(workers, 0)
        self.homes = {key: home for key, home in self.homes.items() if home in workers}
        for home in self.homes.values():
            loads[home] += 1
        for key, call in calls.items():
            if key not in self.homes:
                self.homes[key] = min(loads, key=lambda worker: loads[worker] / workers[worker])
                loads[self.homes[key]] += 1
            shares.setdefault(self.homes[key], {})[key] = call
        futures = [self._submitted(share, worker) for worker, share in shares.items()]
        try:
            replies = self.client.gather(futures)
        except KeyboardInterrupt:
            self.client.cancel(futures)
            raise
        self.n_rounds += 1
        self.bytes_received += sum(map(len, replies))
        return {key: each for reply in replies for key, each in pickle.loads(reply).items()}

    def _submitted(self, calls: Mapping[int, Call], worker: str) -> Any:
        import cloudpickle  # It sends a family that was defined in a notebook, too.

        parcel = cloudpickle.dumps((calls, on_command_line.get()))
        self.bytes_sent += len(parcel)
        key = f"markovia-{uuid.uuid4().hex}"
        return self.client.submit(_work, parcel, key=key, workers=worker, allow_other_workers=True)

    def clear(self, token: str) -> None:
        """This is called by the garbage collector, on any thread, so it must not wait."""
        shelves.clear(token)
        if self.client.status == "running":
            with suppress(RuntimeError):
                self.client.loop.add_callback(self._clear_everywhere, token)

    async def _clear_everywhere(self, token: str) -> None:
        with suppress(Exception):  # A cluster that has gone has taken its shelves with it.
            await self.client.run(shelves.clear, token, on_error="ignore")


def _work(parcel: bytes) -> bytes:
    """On a worker: the result of each call, or the error that it raised."""
    import cloudpickle
    from distributed import get_worker

    calls, is_command = pickle.loads(parcel)
    on_command_line.set(is_command)
    _reuse_memory()
    outcomes = {}
    with threads.limited(get_worker().state.nthreads):
        for key, (function, *arguments) in calls.items():
            try:
                outcomes[key] = function(*arguments)
            except (ValueError, Absent) as error:
                outcomes[key] = error
    return bytes(cloudpickle.dumps(outcomes))


@cache
def _reuse_memory() -> None:
    """Dask has glibc give back every freed block at once, and work is then five times as slow.

    These are the limits that glibc would come to by itself in any other process.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, library = -1, -3, ctypes.CDLL(None)
        library.mallopt(mmap_threshold, 32 << 20)
        library.mallopt(trim_threshold, 64 << 20)


def _both(first: Call, second: Call) -> Any:
    first[0](*first[1:])
    return second[0](*second[1:])


@dataclass(frozen=True)
class Held(Shard):
    """Rows that the driver sends to a worker when it finds that it lacks them."""

    token: str
    index: int

    def rows(self) -> Sequences:
        if self.index not in shelves.shelf(self.token):
            raise Absent
        found: Sequences = shelves.shelf(self.token)[self.index]
        return found

    def keep(self, rows: Sequences) -> None:
        shelves.shelf(self.token)[self.index] = rows


class Scattered(Windows):
    """Data in memory, in an equal number of windows for each worker."""

    def __init__(self, data: Sequences, cluster: Cluster) -> None:
        count = cluster.breadth * -(-data.n_steps // (cluster.breadth * WINDOW))
        super().__init__(data, -(-data.n_steps // count))
        self.runner = self.cluster = cluster

    @cached_property
    def outline(self) -> Outline:
        here, token = Windows(self.data, self.size).outline, self.runner.token(self)
        held = [Held(token, at) for at in range(len(here.shards))]
        self.cluster.supplies = {
            at: (held[at].keep, here.shards[at].rows()) for at in range(len(held))
        }
        return here._replace(shards=held)

    def in_turn(self) -> Iterator[tuple[Sequences, bool]]:
        return Windows(self.data, self.size).in_turn()
