"""Live updates against hmmlearn's, peak memory as the data grows, and a cluster's traffic.

`python -m benchmarks.scaling SECTION` runs one of: updates, disk, long, cluster. Each peak is that
of a fresh process. `disk` writes 10⁸ rows, about 50 MB, to a temporary folder.
"""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import markovia as mk
from benchmarks.timing import best_time, print_row
from markovia.core import threads
from markovia.out_of_core.source import source_for

STATES, SYMBOLS, FILE_ROWS = 8, 16, 2_000_000


def model_of(family, states=STATES):
    rng = np.random.default_rng(0)
    moves = 0.7 * np.eye(states) + 0.3 * rng.dirichlet(np.ones(states), states)
    emissions = {
        "categorical": lambda: mk.Categorical(rng.dirichlet(np.full(SYMBOLS, 0.5), states)),
        "poisson": lambda: mk.Poisson(rng.uniform(1, 30, states)),
        "gaussian": lambda: mk.Gaussian(3 * rng.normal(size=states), 1),
        "gaussian, 4 columns": lambda: mk.Gaussian(
            rng.normal(size=(states, 4)), covariances=[np.eye(4) + 0.3] * states
        ),
    }[family]()
    return mk.HMM(np.full(states, 1 / states), moves, emissions)


def peer_of(model, implementation):
    from hmmlearn import hmm

    family, options = model.emissions, {"implementation": implementation}
    if isinstance(family, mk.Categorical):
        peer = hmm.CategoricalHMM(STATES, n_features=SYMBOLS, **options)
        peer.emissionprob_ = family.probabilities
    elif isinstance(family, mk.Poisson):
        peer = hmm.PoissonHMM(STATES, **options)
        peer.lambdas_ = family.rates[:, None]
    else:
        peer = hmm.GaussianHMM(STATES, "full" if family.n_columns > 1 else "diag", **options)
        peer.means_ = family.means.reshape(STATES, -1)
        peer.covars_ = family.covariances if family.n_columns > 1 else family.variances[:, None]
    peer.startprob_, peer.transmat_ = model.start, model.transitions
    return peer


def updates():
    print_row("one update, 8 states", "Markovia, µs", "hmmlearn, µs", "times faster")
    print_row(*["---"] * 4)
    for family in ("categorical", "poisson", "gaussian", "gaussian, 4 columns"):
        model = model_of(family)
        values = model.sample(5000, seed=0).observations
        rows, first = values.tolist(), values[:1].reshape(1, -1)
        peers, stream = [peer_of(model, kind) for kind in ("log", "scaling")], mk.Stream(model)
        assert np.allclose(stream.update(rows[0]).probabilities, peers[0].predict_proba(first))
        ours = best_time(lambda s=stream, rows=rows: [s.update(r) for r in rows], 5) / len(rows)
        theirs = min(best_time(lambda p=p, x=first: p.predict_proba(x), 200) for p in peers)
        print_row(family, f"{ours * 1e6:.2f}", f"{theirs * 1e6:.0f}", f"{theirs / ours:.0f}")


def write_files(folder, family, count):
    """One sequence, through several files."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    for at in range(count):
        values = model_of(family).sample(FILE_ROWS, seed=at).observations
        pq.write_table(pa.table({"y": values}), Path(folder, f"part-{at}.parquet"))


def peak():
    """Megabytes. Unlike `getrusage`, this does not inherit the parent's peak."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def measured(job, *arguments):
    """What a function of this module returns in a fresh process, then its seconds and peak."""
    command = [sys.executable, "-m", "benchmarks.scaling", job, *map(str, arguments)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def from_disk(folder, count):
    files = [Path(folder, f"part-{at}.parquet") for at in range(int(count))]
    fit = mk.fit(mk.scan(files), initial=model_of("categorical"), max_iterations=2)
    return fit.history[0]


def in_memory(task, steps, dtype="uint8"):
    model, symbols = model_of("categorical"), np.empty(int(steps), dtype)
    for at, part in enumerate(symbols.reshape(-1, FILE_ROWS)):
        part[:] = model.sample(FILE_ROWS, seed=at).observations
    if task == "decode":
        return model.decode(symbols).log_probability
    if task == "posterior":
        return model.posterior(symbols)[-1, 0]
    return mk.fit(symbols, initial=model, max_iterations=1).history[0]


def disk():
    print_row("from Parquet, two EM iterations", "seconds", "peak, MB")
    print_row(*["---"] * 3)
    with TemporaryDirectory() as folder:
        write_files(folder, "categorical", 50)
        measured("from_disk", folder, 1)  # Compiling would add to a peak.
        small, large = (measured("from_disk", folder, count) for count in (5, 50))
    assert np.isclose(small[0], in_memory("em", 10**7), 1e-9)
    for name, (_, seconds, megabytes) in (("10⁷ steps", small), ("10⁸ steps", large)):
        print_row(name, f"{seconds:.1f}", f"{megabytes:.0f}")
    print(f"\nThe peaks are as {large[2] / small[2]:.2f} to 1.")


def long():
    print_row("one sequence in memory, 8 states", "data, MB", "result, MB", "peak, MB")
    print_row(*["---"] * 4)
    for task, steps, dtype, width in (
        ("em", 10**8, "uint8", 0),
        ("em", 10**8, "int64", 0),
        ("decode", 10**8, "uint8", 8),
        ("posterior", 2 * 10**7, "uint8", 8 * STATES),
    ):
        in_memory(task, FILE_ROWS)  # It compiles.
        sizes = steps * np.dtype(dtype).itemsize // 10**6, steps * width // 10**6
        found = measured("in_memory", task, steps, dtype)
        print_row(f"{task}, {steps:.0e} steps of {dtype}", *sizes, f"{found[2]:.0f}")


def iteration(data, model, client):
    """An E step's log-likelihood and seconds; and its rounds and bytes, both ways."""
    source = source_for(data, client)
    score, runner = source.e_step(model).log_likelihood, source.chunks.runner
    runner.bytes_sent = runner.bytes_received = runner.n_rounds = 0
    source.e_step(model)
    traffic = runner.n_rounds, runner.bytes_sent, runner.bytes_received
    return score, best_time(lambda: source.e_step(model), 4, 2), *traffic


def cluster():
    from markovia.out_of_core.cluster import connected

    print_row("E step", "workers", "chunks", "ms", "rounds", "bytes out", "bytes back")
    print_row(*["---"] * 7)
    model, times = model_of("gaussian"), []
    with TemporaryDirectory() as folder:
        write_files(folder, "gaussian", 8)
        expected = model.log_likelihood(scan := mk.scan(folder))
        tiny = model.sample(20_000, seed=0).observations
        for count in (1, 2):
            with threads.limited(count), connected("local") as client:
                score, seconds, *traffic = iteration(scan, model, client)
                assert np.isclose(score, expected, 1e-12)
                print_row("1.6e7 steps", count, scan.n_chunks, f"{seconds * 1e3:.0f}", *traffic)
                times.append(seconds)
                _, seconds, *traffic = iteration(mk.Sequences(tiny), model, client)
                print_row("2e4 steps", count, count, f"{seconds * 1e3:.0f}", *traffic)
                tasks = best_time(lambda c=client: c.gather(c.map(abs, range(100), pure=False)), 3)
    print(f"\nTwo workers are {times[0] / times[1]:.2f} times one.")
    print(f"A round of 100 empty tasks takes {tasks * 1e3:.0f} ms.")


def main():
    for section in (updates, disk, long, cluster):
        section()
        print()


if __name__ == "__main__":
    began = time.perf_counter()
    result = globals()[sys.argv[1]](*sys.argv[2:])
    if result is not None:
        print(json.dumps([result, time.perf_counter() - began, peak()]))
