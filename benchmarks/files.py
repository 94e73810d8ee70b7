"""Reading files and running the commands, beside pandas with hmmlearn doing the same job.

Commands are timed as whole processes, imports included. Both fits run ten EM steps from one model.
"""

import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import markovia as mk
from benchmarks.timing import best_time, print_row

MODEL = mk.HMM(
    [0.5, 0.3, 0.2],
    [[0.9, 0.06, 0.04], [0.1, 0.8, 0.1], [0.05, 0.15, 0.8]],
    mk.Gaussian([[0, 0], [2, 1], [4, -1]], covariances=[np.eye(2)] * 3),
    columns=["x", "y"],
)
SIZES = (1_000, 1_000_000)
STEPS = 500

PEER = """
import json, sys
import numpy as np, pandas as pd
from hmmlearn.hmm import GaussianHMM

job, saved, frame = sys.argv[1], json.load(open("model.json")), pd.read_csv("data.csv")
hmm = GaussianHMM(
    3, "full", init_params="", n_iter=10, tol=-np.inf, covars_prior=0, implementation="scaling"
)
hmm.startprob_, hmm.transmat_ = np.array(saved["start"]), np.array(saved["transitions"])
hmm.means_, hmm.covars_ = (np.array(saved["emissions"][k]) for k in ("means", "covariances"))
data = frame[["x", "y"]].to_numpy(), frame.groupby("id", sort=False).size().to_numpy()
if job == "decode":
    total, frame["state"] = hmm.decode(*data)
    frame.to_csv("theirs.csv", index=False)
else:
    total = (hmm.fit(*data) if job == "fit" else hmm).score(*data)
print(total)
"""
JOBS = {
    "score": "score model.json data.csv",
    "decode": "decode model.json data.csv -o ours.csv",
    "fit": "fit data.csv --initial model.json --max-iterations 10 --tolerance 0",
}


def table(rows):
    x, y = MODEL.sample([STEPS] * (rows // STEPS), seed=0).observations.round(4).T
    ids, steps = np.divmod(np.arange(rows), STEPS)
    return pd.DataFrame({"id": "unit" + pd.Series(ids).astype(str), "t": steps, "x": x, "y": y})


def report(job, rows, ours, theirs):
    print_row(job, f"{rows:,}", f"{1e3 * ours:.1f}", f"{1e3 * theirs:.1f}", f"{theirs / ours:.2f}")


def compare_reading(path, reader):
    def ours():
        return mk.read(path, "x,y", by="id", sort_by="t").values

    def theirs():
        frame = reader(path)
        groups = frame["id"].factorize()[0]
        return frame[["x", "y"]].to_numpy()[np.lexsort((frame["t"], groups))]

    np.testing.assert_allclose(values := ours(), theirs(), rtol=1e-12)
    report(f"read {path.suffix}", len(values), best_time(ours, 5, 0.3), best_time(theirs, 5, 0.3))


def clean_files(rows):
    """For each kind of file, its table and the roles of its columns."""
    rng, length = np.random.default_rng(0), rows // 100
    floats = pd.DataFrame(rng.normal(size=(rows, 4)).round(5)).add_prefix("x")
    yield "floats", floats, {}
    yield "floats, 1% missing", floats.mask(rng.random(floats.shape) < 0.01), {}
    yield "integers", pd.DataFrame(rng.poisson(9, size=(rows, 12))).add_prefix("x"), {}
    sky = rng.choice(["sun", "rain", "snow"], 4 * rows)
    yield "symbols", pd.DataFrame({"sky": sky}), {"columns": "sky"}
    times = np.tile(pd.date_range("2020", periods=length, freq="10min"), 100)
    columns = {"t": times, "id": np.arange(rows) // length, "sky": sky[:rows]}
    roles = {"columns": "x", "by": "id", "sort_by": "t"}
    yield "panel", pd.DataFrame(columns | {"x": rng.normal(size=rows).round(3)}), roles
    for width in (1000, 4000):
        frame = pd.DataFrame(rng.normal(size=(1000, width)).round(2)).add_prefix("x")
        yield f"{width:,} columns", frame, {}


def compare_parsing(path):
    for kind, frame, roles in clean_files(SIZES[-1]):
        frame.to_csv(path, index=False)
        ours, theirs = partial(mk.read, path, **roles), partial(pd.read_csv, path)
        observed = frame[roles["columns"]] if roles else frame
        np.testing.assert_array_equal(ours().values, observed.to_numpy())
        job = f"read {kind}, {path.stat().st_size / 1e6:.0f} MB"
        report(job, len(frame), best_time(ours, 5, 0.3), best_time(theirs, 5, 0.3))


def process(folder, *arguments):
    began = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began, json.loads(done.stdout)


def compare_command(folder, job, rows):
    command = "-m", "markovia", *JOBS[job].split(), "--json"
    if rows == SIZES[0]:  # Compiles the kernels, if they are not yet on disk.
        process(folder, *command)
    (ours, record), (theirs, total) = process(folder, *command), process(folder, "-c", PEER, job)
    found = record["log_probability" if job == "decode" else "log_likelihood"]
    np.testing.assert_allclose(found, total, rtol=1e-6)
    if job == "decode":
        # Rounded data has ties between paths, so each is judged by its probability.
        ours_out, theirs_out = (pd.read_csv(folder / f"{n}.csv") for n in ("ours", "theirs"))
        pd.testing.assert_frame_equal(ours_out.iloc[:, :-1], theirs_out.iloc[:, :-1])
        data = mk.Sequences.from_table(ours_out, "x,y", by="id")
        joint = [MODEL.joint_log_probability(data, out["state"]) for out in (ours_out, theirs_out)]
        np.testing.assert_allclose(*joint, rtol=1e-13)
    report(f"markovia {job}", rows, ours, theirs)


def main():
    print_row("job", "rows", "Markovia, ms", "pandas and hmmlearn, ms", "times faster")
    print_row(*["---"] * 5)
    with TemporaryDirectory() as name:
        folder = Path(name)
        mk.save(MODEL, folder / "model.json", reading={"by": ["id"]})
        compare_parsing(folder / "clean.csv")
        for rows in SIZES:
            frame = table(rows)
            frame.to_csv(folder / "data.csv", index=False)
            frame.to_parquet(folder / "data.parquet")
            compare_reading(folder / "data.csv", pd.read_csv)
            compare_reading(folder / "data.parquet", pd.read_parquet)
            for job in JOBS:
                compare_command(folder, job, rows)
