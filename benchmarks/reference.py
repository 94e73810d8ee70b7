"""Public data sets with the best known fit of each. `MARKOVIA_DATA` names their folder."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import markovia as mk


class Case(NamedTuple):
    file: str
    reading: dict[str, Any]
    n_states: int
    emissions: str
    log_likelihood: float
    start: str | None = None

    def data(self, folder):
        return mk.read(folder / self.file, **self.reading)

    def fit(self, data, seed=0):
        return mk.fit(data, self.n_states, self.emissions, start=self.start, prior=None, seed=seed)


QUAKES = "earthquakes.csv", {"columns": "count"}
GEYSER = "geyser.csv", {"columns": "waiting"}
CASES = {
    "earthquakes 2": Case(*QUAKES, 2, "poisson", -341.8787),
    "earthquakes 3": Case(*QUAKES, 3, "poisson", -328.5275),
    "earthquakes 4": Case(*QUAKES, 4, "poisson", -326.285),
    "earthquakes 2, stationary": Case(*QUAKES, 2, "poisson", -342.3183, "stationary"),
    "earthquakes 3, stationary": Case(*QUAKES, 3, "poisson", -329.4603, "stationary"),
    "earthquakes 4, stationary": Case(*QUAKES, 4, "poisson", -327.8316, "stationary"),
    "geyser 2": Case(*GEYSER, 2, "gaussian", -1092.3995),
    "geyser 3": Case(*GEYSER, 3, "gaussian", -1050.3263),
    "speed": Case("speed.csv", {"columns": "rt"}, 2, "gaussian", -88.7307),
    "speed by series": Case(
        "speed.csv", {"columns": "rt", "by": "series"}, 2, "gaussian", -84.3418
    ),
    "S&P 500": Case("sp500.csv", {"columns": "return_pct"}, 2, "gaussian", -3492.9875),
    "fed funds, stationary": Case(
        "fedfunds.csv", {"columns": "fedfunds"}, 2, "tied_gaussian", -508.63592, "stationary"
    ),
    "biofam": Case("biofam.csv", {"columns": "a15:a30", "wide": True}, 5, "categorical", -13876.41),
    "lambda phage": Case("lambda_phage.fasta", {}, 2, "categorical", -66678.071),
}


class FormulaCase(NamedTuple):
    read: Callable[[Path], Any]
    arguments: dict[str, Any]
    log_likelihood: float
    n_parameters: int


def _growth(folder):
    return pd.read_csv(folder / "hamilton_gnp.csv").growth


def _production(folder):
    """The transition into a month follows the leading indicator of the month before."""
    table = pd.read_csv(folder / "filardo.csv")
    return pd.DataFrame({"dlip": table.dlip, "leading": table.dmdlleading.shift()})[1:]


def _psid(folder):
    return mk.read(folder / "psid.csv.gz", ["Y1Fertility", "Y2Employment"], "id", covariates=PSID)


def _balance(folder):
    table = pd.read_csv(folder / "balance.csv").reset_index()
    return mk.Sequences.from_table(table, "d1:d4", "index", covariates="age")


PSID = [
    "X1Race",
    "X2Age",
    "X3Age2",
    "X4Education",
    "X5Child1_2",
    "X6Child3_5",
    "X7Child6_13",
    "X8Child14",
    "X9Income",
]
ALL_NINE = f"~ {' + '.join(PSID)}"
HAMILTON = {"n_states": 2, "emissions": "hamilton(4)", "start": "stationary"}
SHARED_LAGS = HAMILTON | {"emissions": "autoregression(4)", "shared": ["lags", "variances"]}
WITH_FORMULAS = {
    "Hamilton": FormulaCase(_growth, HAMILTON, -181.26339, 9),
    "shared lags": FormulaCase(_growth, SHARED_LAGS, -180.18436, 9),
    "Filardo": FormulaCase(_production, HAMILTON | {"transitions": "~ leading"}, -586.5718, 11),
    "PSID": FormulaCase(
        _psid,
        {"n_states": 2, "emissions": "bernoulli", "start": ALL_NINE, "transitions": ALL_NINE},
        -6782.13,
        34,
    ),
    "balance": FormulaCase(
        _balance, {"n_states": 3, "emissions": "bernoulli", "start": "~ age"}, -917.5343, 16
    ),
}


def _hearts(*covariates):
    def read(folder):
        table = pd.read_csv(folder / "cav.csv")
        if "ihd" in covariates:
            table = table.dropna(subset="pdiag").assign(ihd=table.pdiag == "IHD")
        return mk.Sequences.from_table(table, "state", "PTNUM", "years", covariates=covariates)

    return read


def _lungs(*covariates):
    return lambda folder: mk.read(folder / "fev.csv", "fev", "ptnum", "days", covariates=covariates)


ONE_WAY = [(1, 2), (1, 4), (2, 3), (2, 4), (3, 4)]
CAV = {"allowed": [*ONE_WAY, (2, 1), (3, 2)]}
DEATHS = CAV | {"exact": [4]}
FEV = {"allowed": [(1, 2), (1, 3), (2, 3)], "exact": [3], "codes": {999: 3}}
MULTISTATE = {
    "cav": FormulaCase(_hearts(), CAV, -3986.0871 / 2, 7),
    "exact deaths": FormulaCase(_hearts(), DEATHS, -3968.798 / 2, 7),
    "sex on two rates": FormulaCase(
        _hearts("sex"), DEATHS | {"rates": {(1, 2): "~ sex", (1, 4): "~ sex"}}, -3960.1366 / 2, 9
    ),
    "sex on all": FormulaCase(_hearts("sex"), DEATHS | {"rates": "~ sex"}, -3954.777 / 2, 14),
    "two covariates": FormulaCase(
        _hearts("dage", "ihd"), DEATHS | {"rates": "~ dage + ihd"}, -3886.7703 / 2, 21
    ),
    "misclassified": FormulaCase(
        _hearts(), DEATHS | {"allowed": ONE_WAY, "misclassified": "neighbours"}, -3933.7379 / 2, 9
    ),
    "fev": FormulaCase(_lungs(), FEV | {"emissions": "gaussian"}, -51815.8125 / 2, 7),
    "fev with acute": FormulaCase(
        _lungs("acute"),
        FEV | {"emissions": "gaussian ~ acute", "shared": ["acute"]},
        -51597.8909 / 2,
        8,
    ),
}
