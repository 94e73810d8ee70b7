"""Real worker processes, on loopback, give what one process does."""

import os
import signal
import time

import numpy as np
import pytest

import markovia as mk
from markovia.core import progress, threads
from markovia.out_of_core.cluster import Cluster, connected
from tests.out_of_core.models import MODELS, assert_same, drawn
from tests.out_of_core.test_scan import ORDERS, table_of, write

pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    with threads.limited(2), connected("local") as client:
        yield client


@pytest.mark.parametrize("order", ["in order", "by day"])
def test_files(order, client, tmp_path):
    model = MODELS["lags"]
    parts, whole = write(ORDERS[order](table_of(model)[0]), tmp_path, ".csv")
    data, scan = mk.read(whole, "y", "site"), mk.scan(parts, "y", "site", piece_rows=70)
    actual = mk.fit(scan, initial=model, max_iterations=4, client=client)
    assert_same(actual.model, mk.fit(data, initial=model, max_iterations=4).model)
    assert "index" not in vars(scan)  # This process read nothing.
    mk.on_cluster(scan, client).decode(model, tmp_path / "out.csv")
    assert (
        mk.read(tmp_path / "out.csv", "state", step="row").values.tolist()
        == model.decode(data).indices.tolist()
    )
    with pytest.raises(ValueError, match=r"not a .* at .*part-0\.csv, line 2"):
        MODELS["counts"].log_likelihood(mk.on_cluster(scan, client))


@pytest.mark.parametrize("kind", ["gaussian", "one way"])
def test_only_small_messages_travel(kind, client):
    model, options = MODELS[kind], {"initial": MODELS[kind], "max_iterations": 3}
    data = drawn(model, [100_000])
    shared = mk.on_cluster(data, client)
    assert model.log_likelihood(shared) == pytest.approx(model.log_likelihood(data), 1e-12)
    before = shared.runner.bytes_sent + shared.runner.bytes_received
    assert_same(mk.fit(shared, **options).model, mk.fit(data, **options).model)
    assert (
        shared.runner.bytes_sent + shared.runner.bytes_received - before < data.values.nbytes / 10
    )


def test_the_default_fit(client):
    data = drawn(MODELS["counts"], [40_000, 20_000])
    actual, expected = (mk.fit(data, 3, "poisson", n_starts=2, client=c) for c in (client, None))
    assert actual.log_likelihood == pytest.approx(expected.log_likelihood, 1e-9)
    assert_same(actual.model, expected.model, 1e-6)


@pytest.mark.parametrize("place", ["files", "memory"])
def test_a_worker_is_killed(place, client, tmp_path):
    model, options = MODELS["gaussian"], {"initial": MODELS["gaussian"], "max_iterations": 6}
    data = drawn(model, [30_000])
    for at, part in enumerate(np.split(data.values, 5)):
        np.savetxt(tmp_path / f"{at}.csv", part, "%.17g", header="y", comments="")
    client.wait_for_workers(2)
    victims = [*client.run(os.getpid).values()][:1]

    def kill(message):
        if message.startswith("Iteration 2"):
            os.kill(victims.pop(), signal.SIGKILL)

    with progress.listening(kill):
        actual = mk.fit(mk.scan(tmp_path) if place == "files" else data, client=client, **options)
    assert not victims
    assert_same(actual.model, mk.fit(data, **options).model)


def test_everything_listens_on_loopback_alone(client):
    import psutil

    processes = [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]
    sockets = [each for process in processes for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


@pytest.fixture
def empty_client():
    from distributed import Client, LocalCluster

    options = {
        "protocol": "tcp://",
        "processes": False,
        "threads_per_worker": 1,
        "dashboard_address": None,
    }
    scheduler = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    with (
        LocalCluster(
            n_workers=0, host="127.0.0.1", scheduler_kwargs=scheduler, **options
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_an_adaptive_cluster_starts_from_no_workers(empty_client):
    empty_client.cluster.adapt(minimum=0, maximum=1, interval="100ms")
    data = drawn(model := MODELS["gaussian"], [1000])
    actual = model.log_likelihood(mk.on_cluster(data, empty_client))
    assert actual == pytest.approx(model.log_likelihood(data), 1e-12)


def test_every_worker_leaves_in_a_round(empty_client, monkeypatch):
    empty_client.cluster.scale(1)
    empty_client.wait_for_workers(1)
    runner = Cluster(empty_client)
    submit = runner._submit

    def leave_and_submit(*arguments):
        # Dask declines to retire a last worker that holds any result, so it is closed outright.
        (worker,) = empty_client.cluster.workers.values()
        empty_client.sync(worker.close)
        while empty_client.nthreads():
            time.sleep(0.01)
        return submit(*arguments)

    monkeypatch.setattr(runner, "_submit", leave_and_submit)
    monkeypatch.setattr("markovia.out_of_core.cluster.MAX_WAIT", 1)
    with pytest.raises(OSError, match="the cluster has had no workers for 1 seconds"):
        list(runner.run({0: (int,)}))
