"""A scan of files gives what reading them whole does."""

import gzip

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from markovia.out_of_core import source
from tests.out_of_core.models import MODELS, assert_same, drawn

LENGTHS = [260, 1, 90, 49]


def table_of(model):
    data = drawn(model, LENGTHS)
    names = list(model.columns or ["y", "z"][: model.emissions.n_columns])
    table = pd.DataFrame(data.values.reshape(data.n_steps, -1), columns=names).infer_objects()
    steps = np.concatenate([np.arange(length) for length in LENGTHS])
    site, day = np.repeat(["b", "7", "a", "c"], LENGTHS), pd.to_datetime(steps, unit="D")
    return table.assign(site=site, day=day, **data.covariates), names


def write(table, folder, suffix, cuts=(1, 2, 130, 260, 261, 300, 300, 310, 320, 330, 340)):
    """As several files, one of them empty, and as one."""
    (folder / "parts").mkdir()
    parts = {
        f"parts/part-{at}": table[a:b]
        for at, (a, b) in enumerate(zip((0, *cuts), (*cuts, None), strict=True))
    }
    for name, part in (parts | {"whole": table}).items():
        save = part.to_parquet if suffix == ".parquet" else part.to_csv
        save(folder / f"{name}{suffix}", index=False)
    return folder / "parts", folder / f"whole{suffix}"


ORDERS = {
    "in order": lambda table: table,
    "by day": lambda table: table.sort_values("day", kind="stable"),
    "shuffled": lambda table: table.sample(frac=1, random_state=0),
}


@pytest.mark.parametrize(
    ("kind", "order", "suffix"),
    [
        ("symbols", "in order", ".csv"),
        ("symbols", "by day", ".csv.gz"),
        ("lags", "in order", ".parquet"),
        ("logit", "shuffled", ".csv"),
        ("seasons", "by day", ".parquet"),
        ("mixed columns", "shuffled", ".csv"),
        ("durations", "in order", ".csv"),
    ],
)
def test_disk_equals_memory(kind, order, suffix, tmp_path):
    model = MODELS[kind]
    table, columns = table_of(model)
    parts, whole = write(table := ORDERS[order](table), tmp_path, suffix)
    roles = {"by": "site", "sort_by": "day", "covariates": model.covariates}
    data, scan = mk.read(whole, columns, **roles), mk.scan(parts, columns, piece_rows=70, **roles)
    assert scan.names.tolist() == data.names.tolist()
    np.testing.assert_allclose(model.log_likelihoods(scan), model.log_likelihoods(data), 1e-9)
    fits = [mk.fit(given, initial=model, max_iterations=3) for given in (scan, data)]
    assert_same(fits[0].model, fits[1].model)
    np.testing.assert_allclose(fits[0].history, fits[1].history, 1e-9)

    path = model.decode(data)
    assert scan.decode(model, tmp_path / "out.csv") == pytest.approx(path.log_probability, 1e-9)
    written = pd.read_csv(tmp_path / "out.csv", dtype={"site": str})
    assert written.state.tolist() == path.states.tolist()
    assert written.site.tolist() == table.site.tolist()


def test_probabilities_go_to_one_file_or_to_a_file_for_each(tmp_path):
    model = MODELS["gaussian"]
    parts, whole = write(ORDERS["by day"](table_of(model)[0]), tmp_path, ".parquet", [100, 250])
    scan, data = mk.scan(parts, "y", "site"), mk.read(whole, "y", "site")
    scan.decode(model, tmp_path / "all.parquet", "posterior")
    scan.decode(model, tmp_path / "each", "filter")
    columns = ["p_0", "p_1", "p_2"]
    assert np.allclose(pd.read_parquet(tmp_path / "all.parquet")[columns], model.posterior(data))
    assert np.allclose(pd.read_parquet(tmp_path / "each")[columns], model.filter(data))
    with pytest.raises(ValueError, match="also an input"):
        scan.decode(model, parts)


@pytest.mark.parametrize("covering_sample", [500_000, 200])
def test_the_default_start(covering_sample, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "COVERING_STEPS", covering_sample)
    monkeypatch.setattr("markovia.learning.initialisation.search.SAMPLE", 150)
    table = table_of(MODELS["symbols"])[0]
    table.loc[333, "y"] = "rare"
    parts, whole = write(table, tmp_path, ".csv")
    actual, expected = (
        mk.fit(mk.scan(parts, "y", "site"), 2),
        mk.fit(mk.read(whole, "y", "site"), 2),
    )
    assert actual.model.emissions.symbols == ("1", "dry", "rare", "wet")
    assert_same(actual.model, expected.model, 1e-6)


def test_chains_known_states_and_selection(tmp_path):
    table = table_of(MODELS["symbols"])[0].fillna("dry").assign(n=np.arange(400) % 5)
    parts, whole = write(table, tmp_path, ".csv")
    scan, data = mk.scan(parts, "y", "site"), mk.read(whole, "y", "site")
    for order in (1, 3, "bic"):
        assert mk.fit_chain(scan, order).model == mk.fit_chain(data, order).model
    scan, data = (
        read(at, "n", "site", known_states="y") for read, at in ((mk.scan, parts), (mk.read, whole))
    )
    assert_same(mk.fit(scan, emissions="poisson").model, mk.fit(data, emissions="poisson").model)
    actual, expected = (
        mk.select(each, [1, 2], "poisson", n_starts=1).criteria["icl"]
        for each in (mk.scan(parts, "n", "site"), mk.read(whole, "n", "site"))
    )
    assert np.allclose(actual, expected)


@pytest.mark.parametrize(
    "content",
    [
        "y\n" + "1\n2\n\n3\nNA\n" * 30,
        "1\n2\n3\n" * 30,
        "\ufeffSales report\r\n\r\nnote;y\r\n" + '"a;\r\nb";1,5\r\n"""";2,25\r\n' * 30,
        "note,y\n" + "a,1\n" * 30 + '5" disk,2\n' + "b,3\n" * 30,
        "note,y\n" + "a,1\n" * 30 + "a,\n" * 30 + "b,3\n" * 30,
    ],
    ids=["gaps", "no header", "spreadsheet", "stray quote", "outage"],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_text_is_cut_between_rows(content, tmp_path):
    (plain := tmp_path / "data.csv").write_bytes(content.encode())
    (packed := tmp_path / "data.csv.gz").write_bytes(gzip.compress(content.encode()))
    column = "y" if "y" in content else None
    for path in (plain, packed):
        scan = mk.scan(path, column, piece_rows=7)
        assert scan.n_chunks > 3
        actual = np.concatenate([rows.values for rows, _ in scan.in_turn()])
        np.testing.assert_array_equal(actual, mk.read(plain, column).values)


def test_written_dates_order_the_files(tmp_path):
    for at, day in enumerate(["13/01/2020", "02/02/2020", "01/03/2020", "12/01/2020"]):
        (tmp_path / f"{at}.csv").write_text(f"day,y\n{day},{at}\n")
    scan = mk.scan(tmp_path / "*.csv", "y", sort_by="day")
    assert next(scan.in_turn())[0].values.tolist() == [3, 0, 1, 2]


def test_errors_name_the_file_and_line(tmp_path):
    model, lines = MODELS["counts"], ["t,y", *(f"{at},{at % 20}" for at in range(100))]

    def scanned(line, extra="100,1"):
        (tmp_path / "a.csv").write_text("\n".join([*lines[:71], line, *lines[72:]]))
        (tmp_path / "b.csv").write_text(f"t,y\n{extra}\n")
        return mk.scan(tmp_path, "y", sort_by="t", piece_rows=9)

    for call in (model.log_likelihood, lambda data: mk.fit(data, 2, "poisson")):
        with pytest.raises(ValueError, match=r"-4 .* at .*a\.csv, line 72"):
            call(scanned("70,-4"))
    with pytest.raises(ValueError, match=r"b\.csv, line 2, column 'y': 'oops' is not a number"):
        model.log_likelihood(scanned("70,4", "100,oops"))
    with pytest.raises(ValueError, match=r"-4 .* at .*b\.csv, line 2"):
        model.log_likelihood(scanned("70,4", "70,-4"))
    (tmp_path / "blank.tsv").write_text("t\ty\n1\t\n2\t\n")
    with pytest.raises(ValueError, match="'y' has no values"):
        model.log_likelihood(mk.scan(tmp_path / "blank.tsv", "y"))
    with pytest.raises(ValueError, match="no file matches"):
        mk.scan(tmp_path / "*.parquet")
    with pytest.raises(ValueError, match="needs data in memory"):
        model.decode(scanned("70,4"))


def test_notes_and_errors_count_from_the_top_of_the_file(tmp_path):
    lines = ["Counts at line 3", "t,y", *(f"{at},{at % 20}" for at in range(100))]
    lines[71] = "# from line 5"
    (path := tmp_path / "a.csv").write_text("\n".join(lines))
    with pytest.warns(UserWarning) as notes:
        assert mk.scan(path, "y", piece_rows=9).n_steps == 99
    comments = {str(note.message) for note in notes if "comment" in str(note.message)}
    assert comments == {f"{path}, line 72: left out 1 comment(s), from '# from line 5' on"}
    counts = np.where(np.arange(100) == 70, -4, 1)
    pd.DataFrame({"y": counts}).to_parquet(path := tmp_path / "a.parquet")
    with pytest.raises(ValueError, match=r"-4 .* at .*a\.parquet, row 71"):
        MODELS["counts"].log_likelihood(mk.scan(path, piece_rows=9))


def test_numbers_are_symbols_if_another_file_has_words(tmp_path):
    (tmp_path / "a.csv").write_text("site,y,state\n1,1,1\n1,2,2\n")
    (tmp_path / "b.csv").write_text("site,y,state\nx,dry,low\nx,wet,high\n")
    scan = mk.scan(tmp_path, "y", "site", known_states="state")
    first = next(scan.in_turn())[0]
    assert scan.names.tolist() == ["1", "x"]
    assert first.values.tolist() == first.known_states.tolist() == ["1", "2"]
