"""Each worker reads and keeps its own pieces, and gets one task for them all in each round."""

import ctypes
import pickle
import platform
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from markovia.core import threads
from markovia.core.notes import on_command_line
from markovia.out_of_core import spill
from markovia.out_of_core.chunks import Call, Runner

PATIENCE = 60
"""Seconds to wait for a cluster that has no workers."""
ATTEMPTS = 10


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

    def _shares(self, calls: Mapping[int, Call]) -> dict[str, dict[int, Call]]:
        """By worker. A piece moves only if its worker is gone, or has more than its fair part."""
        workers, shares = self._workers(), dict[str, dict[int, Call]]()
        keys, loads = sorted(self.homes.keys() | calls.keys()), dict.fromkeys(workers, 0)
        earlier, self.homes, for_a_thread = self.homes, {}, len(keys) / sum(workers.values())
        for key, home in earlier.items():
            if home in workers and loads[home] < for_a_thread * workers[home]:
                self.homes[key] = home
                loads[home] += 1
        for key in keys:
            if key not in self.homes:
                self.homes[key] = min(loads, key=lambda worker: loads[worker] / workers[worker])
                loads[self.homes[key]] += 1
        for key, call in calls.items():
            shares.setdefault(self.homes[key], {})[key] = call
        return shares

    def _round(self, calls: Mapping[int, Call]) -> dict[int, Any]:
        futures = [self._submitted(share, worker) for worker, share in self._shares(calls).items()]
        # Waiting inside Dask would leave it a coroutine to complain of after a Ctrl-C.
        finished = threading.Semaphore(0)
        for future in futures:
            future.add_done_callback(lambda _: finished.release())
        for _ in futures:
            finished.acquire()
        replies = self.client.gather(futures)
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
        spill.clear(token)
        if self.client.status == "running":
            with suppress(RuntimeError):
                self.client.loop.add_callback(self._clear_everywhere, token)

    async def _clear_everywhere(self, token: str) -> None:
        with suppress(Exception):  # A cluster that has gone has taken its shelves with it.
            await self.client.run(spill.clear, token, on_error="ignore")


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
