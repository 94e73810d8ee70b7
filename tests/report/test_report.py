import json
import os
import re
import shutil
from pathlib import Path

import pytest
from selenium import webdriver

import markovia as mk
from markovia.cli import main
from markovia.examples.textbook import seaweed
from tests.plot.models import MODELS, data_for

MARKUP = '<img src="elsewhere.png"><script>console.error(1)</script>'
QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-sync"


@pytest.fixture
def browser(tmp_path):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = ["headless", "disable-component-update", f"user-data-dir={tmp_path / 'profile'}"]
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in flags + QUIET.split() + ["no-sandbox"] * is_root:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        opened.get("about:blank")
        opened.get_log("performance"), opened.get_log("browser")
        yield opened


def text_of(model, folder, data=None):
    mk.write_report(model, folder / "page.html", data)
    return (folder / "page.html").read_text("utf-8")


def test_a_browser_shows_every_figure_and_fetches_nothing(browser, tmp_path):
    counts = {MARKUP: [1, 0, 2, 1, 1, 9, 11, 10, 12, 8] * 4}
    fit = mk.fit(counts, emissions="poisson", states=["平静", MARKUP + "\x00$"])
    mk.write_report(fit, page := tmp_path / "page.html", title=MARKUP)
    browser.get(page.as_uri())
    widths = browser.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) == len(browser.find_elements("tag name", "figure")) == 9
    assert min(widths) > 300
    assert browser.title == browser.find_element("tag name", "h1").text == MARKUP
    assert browser.find_element("tag name", "dt").text == "平静"
    assert browser.find_element("tag name", "dd").text.startswith(
        "It holds 50% of the steps, in 4 sojourns that average 5 steps."
    )
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requested = [
        e["params"]["request"]["url"] for e in events if e["method"].endswith("WillBeSent")
    ]
    assert [url for url in requested if not url.startswith("data:")] == [page.as_uri()]
    assert browser.get_log("browser") == []


def test_a_model_alone_is_described_by_what_it_expects(tmp_path):
    model = mk.HMM([1, 0], [[0.5, 0.5], [0, 1]], mk.Gaussian([10, 0], 4), ["new", "worn"])
    text = text_of(model, tmp_path)
    assert (
        "holds 0% of the time. The mean sojourn time is 2 steps. The next state is “worn”" in text
    )
    assert "A typical value is 10, and four in five lie from 7.44 to 12.6." in text
    assert "holds 100% of the time. Once entered, it is never left. A typical value is 0," in text


def test_sojourns_end_with_their_sequences_and_skip_gaps(tmp_path):
    chain = mk.MarkovChain([[0.5, 0.5], [0.5, 0.5]], "ab")
    text = text_of(chain, tmp_path, [["a", "a", None, "b", "a"], ["a"]])
    assert "It holds 80% of the steps, in 3 sojourns that average 1.33 steps." in text
    assert "It holds 20% of the steps, in one sojourn of 1 step." in text


def test_a_chain_in_continuous_time(tmp_path):
    text = text_of(mk.ContinuousChain([[-0.1, 0.1], [0.4, -0.4]]), tmp_path)
    assert "holds 80% of the time. The mean sojourn time is 10 unit(s) of time" in text


def test_a_picture_that_has_no_meaning_is_replaced_by_the_reason(tmp_path):
    text = text_of(MODELS["independent"], tmp_path, data_for(MODELS["independent"]))
    assert text.count("cannot be drawn") == 1
    assert "The forecast of angle cannot be drawn: an angle is circular" in text
    headings = "The states", "Over time", "Transitions", "Columns and covariates", "The fit"
    headings += "Forecasts", "Parameters"
    assert tuple(re.findall("<h2>(.*?)</h2>", text)) == headings
    assert "their average needs data" in text_of(MODELS["logit"], tmp_path)


def test_the_command_loses_nothing_and_names_a_bad_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    mk.save(seaweed, "model.json", reading={"columns": ["weed"], "sort_by": ["day"]})
    Path("seen.csv").write_text("day,weed\n2024-01-03,soggy\n2024-01-01,dry\n2024-01-02,damp\n")
    Path("typo.csv").write_text("day,weed\n2,sogy\n1,dry\n")
    assert main(["report", "model.json", "seen.csv"]) == 0
    written = Path("report.html").read_text("utf-8")
    assert "Log-likelihood -3.6156" in written  # ln 0.02690140625
    for more, error in [
        (["seen.csv"], "report.html exists"),
        (["seen.csv", "-o", "seen.csv"], "also an input"),
        (["typo.csv", "-o", "report.html"], "line 2"),
    ]:
        assert main(["report", "model.json", *more]) == 1
        assert error in capsys.readouterr().err
    assert Path("report.html").read_text("utf-8") == written


def test_the_command_reads_a_chain_from_a_table(tmp_path, capsys):
    (table := tmp_path / "weather.csv").write_text(",sun,rain\nsun,0.5,0.5\nrain,1,0\n")
    assert main(["report", str(table), "-o", "-"]) == 0
    assert "In the long run it holds 67% of the time." in capsys.readouterr().out
