"""Each classic job, by its commands, on a file as its users keep it."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from markovia.cli import main

JOURNEYS = (
    "search > email > buy\nsearch > null\nemail > buy\nsocial > null\nsearch > social > null\n"
)
RATINGS = """One-year transition rates (%)
From/To;A;B;CCC/C;D;NR
A;88,00;7,00;-;-;5,00
B;4,00;70,00;6,00;8,00;12,00
CCC/C;-;15,00;45,00;25,00;15,00
"""
DISEASE = "from,well,ill,dead\nwell,80%,15%,5%\nill,0,.7,.3\n"
VALUES = 'State,Start,Cost,Utility\nWell,1000,,1\nIll,,"$1,500.00",0.6\nwell > ill,,2000,\n'
HOMEWORK = {
    "below": "Start\nrain 1/3\nsun 2/3\n\nTransitions:\n  rain sun\nrain .7 .3\nsun .4 .6\n\n"
    "Emission probabilities\n  walk shop\nsun 60% 40%\nrain .1 .9\n",
    "beside": "state,start,rain,sun,walk,shop\nrain,1/3,.7,.3,.1,.9\nsun,2/3,.4,.6,.6,.4\n",
    "letters": "pi: 1/3 2/3\nA\nrain;sun\n0,7;0,3\n0,4;0,6\nB\nwalk;shop\n0,1;0,9\n0,6;0,4\n",
    "markdown": "| state | start | rain | sun | walk | shop |\n|---|---|---|---|---|---|\n"
    "| rain | 1/3 | .7 | .3 | .1 | .9 |\n| sun | 2/3 | .4 | .6 | .6 | .4 |\n",
}


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("paths.txt", JOURNEYS, ""),
        ("paths.csv", JOURNEYS, ""),
        ("paths.csv", "Journey\n" + JOURNEYS.replace(" > ", "->"), ""),
        (
            "paths.csv",
            "Path;Total Conversions;Total Null\nsearch > email;1;0\nsearch;0;1\nemail;1;\n"
            "social;0;1\nsearch > social;0;1\n",
            "",
        ),
        (
            "touches.csv",
            "user,when,channel,converted\n1,2024-01-03,email,1\n1,2024-01-01,search,0\n"
            "1,2024-01-09,search,0\n2,2024-01-05,email,1\n3,2024-01-05,social,0\n"
            "4,2024-01-02,search,0\n4,2024-02-02,social,0\n",
            "--by user --sort-by when",
        ),
        (
            "wide.csv",
            "first,second,conversions\nsearch,email,1\nsearch,,0\nemail,,1\nsocial,,0\n"
            "search,social,0\n",
            "--wide",
        ),
    ],
)
def test_journeys_in_any_layout_give_the_same_credit(run, name, text, options):
    write(name, text)
    result = run(f"attribute {name} {options} -o credit.xlsx --json")
    assert result["conversion_probability"] == pytest.approx(2 / 5)
    # Without search, only the journey that begins with email is left.
    assert result["removal_effects"] == pytest.approx({"email": 1, "search": 0.5, "social": 0})
    table = pd.read_excel("credit.xlsx", index_col=0, engine="calamine")
    assert table.conversions.tolist() == pytest.approx([4 / 3, 2 / 3, 0])
    assert table.last_touch.tolist() == [2, 0, 0]


def test_a_log_of_touches_without_its_customers_is_refused(run):
    write("log.csv", "user,channel,converted\n1,search,0\n1,email,1\n2,email,0\n")
    assert "--by" in run("attribute log.csv", fails=True)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (JOURNEYS * 20, ""),
        ("path,n\nsearch > buy,2\nsearch > null,3\n", "--weights n"),
        (
            "user,page\n"
            + "".join(f"{n},ad\n{n},{'buy' if n < 2 else 'null'}\n" for n in range(5)),
            "--by user",
        ),
    ],
)
def test_a_chain_of_journeys_keeps_those_that_do_not_convert(run, text, options):
    write("paths.csv", text)
    run(f"chain fit paths.csv {options} -o chain.json")
    chain = mk.load("chain.json")
    assert chain.start @ chain.hitting_probabilities("buy") == pytest.approx(2 / 5)


def test_the_published_attribution(run, reference_data):
    result = run(f"attribute {reference_data}/attribution_paths.csv.gz --json")
    assert result["conversion_probability"] == pytest.approx(0.2238451, abs=1e-6)
    effects = [result["removal_effects"][name] for name in ("alpha", "iota", "eta")]
    assert effects == pytest.approx([0.5583995, 0.4058350, 0.3490263], abs=1e-6)


def test_market_shares_start_from_the_last_purchases(run):
    baskets = {"Ann": "aaba", "Bo": "bbab", "Cy": "bbbb", "Di": "abbb"}
    rows = [
        f"{name};{day}.3.2024;{brand}\n"
        for name, brands in baskets.items()
        for day, brand in zip((13, 17, 18, 29), brands, strict=True)
    ]
    write("sales.csv", "customer;date;brand\n" + "".join(reversed(rows)))
    run("chain shares sales.csv --by customer --states b,a --steps 1 -o shares.csv")
    table = pd.read_csv("shares.csv")
    assert table.state.tolist() == ["b", "a"] * 3
    assert table.share.tolist() == pytest.approx([0.75, 0.25] * 3)
    assert (table.lower[2:] < table.share[2:]).all()


def test_a_brand_seen_once_does_not_take_the_market_unremarked(run, capsys):
    write("sales.txt", "a b a a b b a b\nb a a b a b b new\n")
    assert run("chain shares sales.txt --json")["shares"][-1][-1] < 0.1
    run("chain fit sales.txt -o market.json")
    main(["chain", "analyse", "market.json"])
    assert "long run ends in 'new' only because" in capsys.readouterr().err


def test_a_rating_matrix_as_published(run):
    write("ratings.csv", RATINGS)
    assert "--withdrawn keep" in run("chain passage ratings.csv", fails=True)
    kept = run("chain passage ratings.csv --withdrawn keep --steps 2 --json")
    assert kept["states"] == ["A", "B", "CCC/C"]
    assert kept["probabilities"][2][1] == pytest.approx(0.08 + 0.7 * 0.08 + 0.06 * 0.25)
    run("chain passage ratings.csv --withdrawn redistribute --steps 2 -o default.csv")
    expected = 8 / 88 + 70 / 88 * 8 / 88 + 6 / 88 * 25 / 85
    assert pd.read_csv("default.csv").B[2] == pytest.approx(expected)


def test_twelve_months_of_ratings_make_the_year(run, reference_data):
    run(f"chain matrix {reference_data}/credit_ratings.csv --interval 1/12 -o month.csv")
    month = pd.read_csv("month.csv", index_col=0).to_numpy()
    year = pd.read_csv(reference_data / "credit_ratings.csv", index_col=0).to_numpy()
    assert month.min() >= 0
    assert np.abs(np.linalg.matrix_power(month, 12) - year).max() < 5e-4


def test_cohort_totals_equal_a_hand_calculation(run):
    write("disease.csv", DISEASE)
    write("values.csv", VALUES)
    line = "chain cohort disease.csv --values values.csv --steps 2 --discount-rate 5% --json"
    # Well: 1000, 800, 640. Ill: 0, 150, 225. Falling ill: 150, then 120.
    totals = run(f"{line} -o cycles.csv")["totals"]
    assert totals["Cost"] == pytest.approx((150 * 1500 + 150 * 2000) / 1.05 + 120 * 2000 / 1.05**2)
    assert totals["Utility"] == pytest.approx(1000 + (800 + 90) / 1.05)
    assert pd.read_csv("cycles.csv").survival.tolist() == pytest.approx([1, 0.95, 0.865])
    halves = run(f"{line} --half-cycle")
    assert halves["totals"]["Utility"] == pytest.approx(500 + 890 / 1.05 + 775 / 2 / 1.05**2)
    assert halves["life_expectancy"] == pytest.approx(0.5 + 0.95 + 0.865 / 2)


def test_lifetime_value_with_a_matrix_for_each_period(run):
    rows = [
        f"{n},{'gone' if t >= life else 'active'}\n"
        for n, life in enumerate([1, 1, 2, 9, 9, 9])
        for t in range(3)
    ]
    write("tenure.csv", "customer,status\n" + "".join(rows))
    write("first.csv", ",active,gone\nactive,2/3,1/3\ngone,0,1\n")
    write("later.csv", ",gone,active\ngone,1,0\nactive,1/4,3/4\n")
    run("chain fit tenure.csv --by customer --by-period -o fitted.csv")
    run("chain fit tenure.csv --by customer --by-period -o fitted.json")
    for chain in ("fitted.csv", "fitted.json", "first.csv later.csv"):
        result = run(f"chain cohort {chain} --start active --reward 'fee: active=30' --json")
        assert result["per_head"]["fee"] == pytest.approx(30 * (1 + 2 / 3 * 4))
    assert "no --start" in run("chain forecast fitted.csv")


def _fleet(rng, count):
    """Machines whose two sensors have offsets of their own, and drift ever faster."""
    parts = []
    for name in range(count):
        ages = np.arange(1, rng.integers(80, 140))
        wear = np.exp(5 * (ages / ages[-1] - 1))
        heat, shake = (
            rng.normal(0, 1, (2, 1)) + [[3], [-2]] * wear + rng.normal(0, 0.1, (2, len(ages)))
        )
        days = pd.Timestamp("2024-01-01") + pd.to_timedelta(ages + name, "D")
        own = {
            "pump": f"P{name}",
            "day": days,
            "heat": heat,
            "shake": shake,
            "life": ages[-1] - ages,
        }
        parts.append(pd.DataFrame(own)[(rng.random(len(ages)) > 0.05) | (wear == 1) | (ages == 1)])
    return pd.concat(parts, ignore_index=True)


def test_remaining_life_of_new_machines_from_a_dated_log_with_gaps(run):
    rng = np.random.default_rng(0)
    _fleet(rng, 24).drop(columns="life").to_csv("old.csv", index=False)
    (new := _fleet(rng, 30)).drop(columns="life").to_csv("new.csv", index=False)
    run("wear fit old.csv --by pump --sort-by day -o wear.json")
    rows = pd.read_csv(io.StringIO(run("wear predict wear.json new.csv --every-row")))
    assert 0.82 < new.life.between(rows.lower, rows.upper).mean() < 0.97
    assert (rows.remaining_life - new.life)[new.life < 30].abs().mean() < 5
    last = pd.read_csv(io.StringIO(run("wear predict wear.json new.csv")), index_col="pump")
    expected = rows.groupby("pump").remaining_life.last()
    assert last.remaining_life.to_dict() == pytest.approx(expected.to_dict())

    watched = []
    for part in (new[:7], new[7:250]):
        part.drop(columns="life").to_csv("part.csv", index=False)
        watched.append(pd.read_csv(io.StringIO(run("watch wear.json part.csv --state kept.json"))))
    names = ["remaining_life", "lower", "upper"]
    np.testing.assert_allclose(pd.concat(watched)[names], rows[names][:250], 1e-6, 1e-6)
    assert "markovia wear" in run("decode wear.json new.csv", fails=True)


def test_the_turbofans(run, reference_data):
    folder = reference_data / "turbofan"
    run(f"wear fit {folder}/train.csv.gz --by unit --sort-by cycle --cap 125 -o wear.json")
    run(f"wear predict wear.json {folder}/test.csv.gz -o lives.csv")
    lives, true = pd.read_csv("lives.csv"), pd.read_csv(folder / "rul.csv").rul.clip(upper=125)
    assert np.sqrt(((lives.remaining_life - true) ** 2).mean()) <= 17
    assert 85 <= true.between(lives.lower, lives.upper).sum() <= 95


@pytest.mark.parametrize("is_piped", [False, True])
def test_update_follows_sites_that_take_turns(run, monkeypatch, is_piped):
    truth = mk.load("traffic.json").replace(transitions=[[0.95, 0.05], [0.1, 0.9]])
    truth = truth.replace(emissions=mk.Poisson([3, 14]))
    hours = pd.date_range("2024-01-01", periods=3000, freq="h")
    sites = [
        pd.DataFrame({"hour": hours, "site": n, "n": truth.sample(3000, seed=n).observations})
        for n in range(2)
    ]
    pd.concat(sites).sort_values("hour").to_csv("feed.csv", index=False)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("feed.csv").read_bytes())))
    source = "-" if is_piped else "feed.csv"
    assert run(f"update traffic.json {source} --by site -o traffic.json --json")["n_rows"] == 6000
    updated = mk.load("traffic.json")
    assert updated.emissions.rates == pytest.approx([3, 14], abs=0.3)
    assert updated.transitions.diagonal() == pytest.approx([0.95, 0.9], abs=0.025)


def test_update_names_a_bad_line_and_keeps_the_model(run):
    write("feed.csv", "n\n1\n2\n-4\n")
    before = Path("traffic.json").read_text()
    assert "line 4" in run("update traffic.json feed.csv -o traffic.json", fails=True)
    assert Path("traffic.json").read_text() == before


@pytest.mark.parametrize("form", HOMEWORK)
def test_homework_typed_as_tables(run, form):
    write("model.txt", HOMEWORK[form])
    rain, sun = 1 / 3 * 0.1, 2 / 3 * 0.6
    expected = (rain * 0.7 + sun * 0.4) * 0.9 + (rain * 0.3 + sun * 0.6) * 0.4
    worked = run("explain model.txt walk shop --json")
    assert (worked["probability"], worked["path"]) == (pytest.approx(expected), ["sun", "rain"])


def test_a_mistyped_table_is_named(run):
    write("model.txt", HOMEWORK["below"].replace(".7 .3", ".7 .3o"))
    assert "'.3o' is not a number" in run("explain model.txt walk", fails=True)


def test_a_chain_is_explained_as_it_is_forecast(run):
    write("weather.csv", "sunny,rainy\n1/2,1/2\n1,0\n")
    worked = run("explain weather.csv 'sunny > sunny > rainy' --json")
    assert worked["probability"] == 0.25
    assert worked["stationary"] == [pytest.approx([2 / 3, 1 / 3])]
    forecast = run("chain forecast weather.csv --start sunny --steps 2 --json")
    assert worked["distributions"] == forecast["shares"] == [[1, 0], [0.5, 0.5], [0.75, 0.25]]
    assert "p₁(sunny) = 0.333333 × 0.5" in run("explain weather.csv --start sunny=1/3,rainy=2/3")


@pytest.mark.parametrize(
    ("text", "options", "last_touch", "probability"),
    [
        (
            "user,channel\n1,ad\n1,buy\n1,mail\n1,buy\n2,ad\n2,buy\n2,ad\n",
            "--by user",
            [2, 1],
            3 / 4,
        ),
        ("user,channel,converted\n1,mail,Yes\n1,ad,Yes\n2,mail,No\n", "--by user", [1, 0], 1 / 2),
        (
            "path,conversions,nulls\nad > sale,3,3\nsale > ad,1,1\nad > (none),2,2\n",
            "",
            [3, 2, 1],
            0.5,
        ),
        ("id,a,b,converted\n1,ad,mail,1\n2,mail,,0\n3,ad,,0\n", "--wide", [1, 0], 1 / 3),
        (
            'Path,Conversions,Conversion Value\nad × 2 > mail,"1,204","$1,300.50"\nad,6,$9\n',
            "",
            [1204, 6],
            1,
        ),
        ('path,conversions,nulls\n"ad,mail",3,5\nad,1,1\n', "--between ,", [3, 1], 0.4),
    ],
)
def test_exports_keep_every_conversion_and_channel(run, text, options, last_touch, probability):
    write("export.csv", text)
    result = run(f"attribute export.csv {options} --json")
    assert sorted(result["last_touch"].values(), reverse=True) == last_touch
    assert result["conversion_probability"] == pytest.approx(probability)
    if "--between" in options:
        assert "--between" in run("attribute export.csv", fails=True)


def test_a_band_of_ages_lasts_its_years(run):
    text = "age,from,alive,dead\n62+,alive,.5,.5\n60-61,alive,.9,.1\n"
    write("ages.csv", text)
    survival = run("chain cohort ages.csv --steps 3 --json")["survival"]
    assert survival == pytest.approx([1, 0.9, 0.81, 0.405])
    write("ages.csv", text.replace("60-61", "60"))
    assert "does not follow" in run("chain cohort ages.csv", fails=True)


def test_a_workbook_holds_both_the_matrix_and_its_values(run):
    with pd.ExcelWriter("model.xlsx") as book:
        pd.read_csv(io.StringIO(DISEASE)).to_excel(book, sheet_name="Matrix", index=False)
        costs = {"Source": ["trial", "audit"], "cost": [1, 10], "State": ["well", "ill"]}
        pd.DataFrame(costs).to_excel(book, sheet_name="Costs", index=False)
    line = "chain cohort model.xlsx --start well --steps 2 --values model.xlsx"
    assert "--values-sheet" in run(line, fails=True)
    assert run(f"{line} --values-sheet Costs --json")["totals"] == {"cost": pytest.approx(3.3)}


def test_an_agency_s_counts_footnotes_and_deviations_are_left_out(run):
    write(
        "r.csv",
        "From,Issuers,A,B,D,NR*\nA,1200,88,7,0,5\n,,(7.1),(2.0),(0),(1.5)\nB,300,4,76,8,12\n",
    )
    result = run("chain passage r.csv --withdrawn redistribute --steps 1 --json")
    assert result["probabilities"][1] == pytest.approx([0, 8 / 88])


def test_wear_refuses_the_answer_as_a_sensor_and_a_record_that_begins_late(run):
    fleet = _fleet(np.random.default_rng(0), 4)
    fleet["day"] = fleet.groupby("pump").life.transform("max") - fleet.life + 1
    fleet.to_csv("old.csv", index=False)
    assert "'life' tells when" in run("wear fit old.csv --by pump --sort-by day", fails=True)
    run("wear fit old.csv --by pump --sort-by day --columns heat,shake -o wear.json")
    fleet[40:60].to_csv("late.csv", index=False)
    for command in ("wear predict", "watch"):
        assert "when a machine is new" in run(f"{command} wear.json late.csv", fails=True)


@pytest.mark.parametrize(
    "text",
    [
        "pi = [1/3, 2/3]\nA = [[0.7, 0.3],\n  [0.4, 0.6]]\nB = [[0.1,0.9],[0.6,0.4]]\n",
        "start\n1/3 2/3\ntransitions\nr s\n.7 .3\n.4 .6\nemissions\nr s\nwalk .1 .6\nshop .9 .4\n",
        "```\nstate,start,walk,shop,r,s\nr,1/3,.1,.9,.7,.3\ns,2/3,.6,.4,.4,.6\n```\n",
    ],
)
def test_other_ways_to_type_a_model(run, text):
    write("model.txt", text)
    model = mk.read_hmm("model.txt")
    assert model.transitions.tolist() == [[0.7, 0.3], [0.4, 0.6]]
    assert model.emissions.probabilities.tolist() == [[0.1, 0.9], [0.6, 0.4]]
