"""A register of visits, from the file to the fit and on through the other commands."""

import io
import math
from pathlib import Path

import pandas as pd
import pytest

REGISTER = """Follow-up register

Patient;Visit;Status;Arm
1;01.01.2020;well;drug
1;21.01.2020;dead;drug
2;15.03.2020;well;drug
2;14.04.2020;alive;drug
3;13.02.2020;dead;placebo
3;03.02.2020;well;placebo
4;20.05.2020;well;placebo
4;25.05.2020;dead;placebo
"""
FIT = "multistate register.csv --columns status --by patient --sort-by visit --exact dead"
FIT += " --codes alive=well --rates '~ arm'"


@pytest.fixture
def fitted(run):
    Path("register.csv").write_text(REGISTER)
    return run(f"{FIT} --horizon 10 --target dead --prevalence --at arm=placebo -o m.json --json")


def table(text):
    return pd.read_csv(io.StringIO(text), sep=None, engine="python")


def test_the_rates_are_deaths_over_days(fitted, run):
    assert fitted["unit"] == "day"
    assert fitted["rates"]["estimate"] == pytest.approx([2 / 15], 1e-4)
    assert fitted["hazard_ratios"]["estimate"] == pytest.approx([2 / 15 * 50], 1e-4)
    assert fitted["survival"]["estimate"] == pytest.approx([math.exp(-4 / 3)], 1e-4)
    assert fitted["passage_times"]["estimate"] == pytest.approx([7.5], 1e-4)
    assert "rates per week, at arm = drug" in run(
        f"{FIT} --unit week --summary s.csv --report r.html"
    )
    assert pd.read_csv("s.csv").estimate[0] == pytest.approx(7 / 50, 1e-4)
    page = Path("r.html").read_text()
    assert page.count("<figure>") == 5 and "cannot be drawn" not in page


def test_the_other_commands_take_the_model(fitted, run):
    scored = run("score m.json register.csv --json")["log_likelihood"]
    assert scored == pytest.approx(math.log(1 / 50) + 2 * math.log(2 / 15) - 3)
    later = table(run("decode m.json register.csv --times 2020-04-24"))
    assert later.p_well.tolist() == pytest.approx([0, math.exp(-10 / 50), 0], 1e-4)
    run("forecast m.json register.csv --steps 1 --interval '2 weeks' -o ahead.csv")
    ahead = pd.read_csv("ahead.csv").iloc[1]
    assert (
        ahead.p_well == pytest.approx(math.exp(-14 / 50), 1e-4) and "2020-04-28" in ahead.tolist()
    )
    analysed = run("chain analyse m.json --at arm=drug --json")
    assert max(analysed["absorption_time"]) == pytest.approx(50, 1e-4)
    assert "--at" in run("chain analyse m.json", fails=True)
    run(
        "sample m.json --count 300 --times 2020-01-01,2020-02-20 --covariates arm=drug "
        "--seed 0 -o new.csv"
    )
    assert (pd.read_csv("new.csv").iloc[:, -1] == "dead").sum() == pytest.approx(190, abs=25)
    assert run("score m.json new.csv --json")["n_sequences"] == 300


def test_an_error_names_the_line_after_rows_are_left_out(run):
    Path("a.csv").write_text("id,t,s,x\n1,0,1,\n1,1,1,0\n1,2,2,1\n1,3,1,1\n")
    line = "multistate a.csv --columns s --by id --sort-by t --allowed 1:2 --rates ~x"
    assert "line 5: the state goes from 2 to 1" in run(line, fails=True)
