"""Matrices and edge lists as people save them."""

import numpy as np
import pandas as pd
import pytest

import markovia as mk
from tests.chain.exact import assert_exact

ROWS = [[0.25, 0.75, 0], [0.5, 0, 0.5], [0, 0, 1]]
CLEAN = "from,a,b,c\na,0.25,0.75,0\nb,0.5,0,0.5\nc,0,0,1\n"


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "table.csv").write_text(text, "utf-8")
        return path

    return save


@pytest.mark.filterwarnings("ignore:.*(is not data|as the units)")
@pytest.mark.parametrize(
    ("text", "holds"),
    [
        (CLEAN, "probabilities"),
        (CLEAN.replace("from", ""), "probabilities"),
        (CLEAN.replace("from,", ""), "probabilities"),
        (CLEAN.replace(",", ";").replace(".", ","), "probabilities"),
        (CLEAN.replace("\nb", "\n\nb"), "probabilities"),
        (CLEAN.replace("\n", "\n,,,\n", 2), "probabilities"),
        ("Yearly moves\n\n" + CLEAN + "\nSource: our own records\n", "probabilities"),
        (CLEAN.replace("c\n", "c\n,[-],[-],[-]\n"), "probabilities"),
        ("a,b,c,from,Notes\n0.25,0.75,0,a,seen\n0.5,0,0.5,b,\n0,0,1,c,end", "probabilities"),
        ("a,b,c\n1/4,75%,-\n.5,,1/2\n0,0,1", "probabilities"),
        ("a,25,75,0\nb,50,0,50\nc,0,0,100", "probabilities"),
        (",a,b,c\nC,0,0,1\nA,0.25,0.75,0\nB,0.5,0,0.5", "probabilities"),
        (",a,b,c\na,0.25,0.5,0\nb,0.75,0,0\nc,0,0.5,1", "columns"),
        (",a,b,c,All\na,1,3,0,4\nb,2,0,2,4\nc,0,0,0,0\nAll,3,3,2,8", "counts"),
    ],
)
def test_forms_of_a_matrix(saved, text, holds):
    assert mk.read_chain(saved(text), holds) == mk.MarkovChain(ROWS, "abc")


@pytest.mark.parametrize("names", [[0, 1, 2], [1, 2, 3], [2020, 2021, 2022]])
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_numbered_states(tmp_path, names, index, suffix):
    frame, path = pd.DataFrame(ROWS, names, names), tmp_path / f"table.{suffix}"
    (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=index)
    assert mk.read_chain(path) == mk.MarkovChain(ROWS, names)


def test_bare_numbers(saved):
    assert mk.read_chain(saved("0.25,0.75,0\n0.5,0,0.5\n0,0,1")) == mk.MarkovChain(ROWS)
    assert mk.read_chain(saved("0.25 0.75 0\n0.5  0    0.5\n0 0 1")) == mk.MarkovChain(ROWS)
    assert mk.read_chain(saved("0,1\n1,0")) == mk.MarkovChain([[0, 1], [1, 0]])
    assert_exact(mk.read_chain(saved("-1,1\n3,-3"), "rates").stationary(), [0.75, 0.25])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("0.75", "0.7"), "from 'a' sum to 0.95, not 1"),
        (CLEAN.replace("0.75", "high"), "line 2, column 'b': 'high' is not a number"),
        (CLEAN.replace("0.75", "-0.75"), "is negative"),
        (CLEAN.replace("\nb", "\nd"), "line 3: unknown state 'd'"),
        (CLEAN.replace("c,0,0,1\n", ""), "no row for 'c'"),
        (",a,b\na,0.5,1\nb,0.5,0", "holds='columns'"),
        ("source,target\na,b\na,c\nb,c\nc,a", "read_edges"),
    ],
)
def test_a_wrong_matrix(saved, text, message):
    with pytest.raises(ValueError, match=message):
        mk.read_chain(saved(text))


@pytest.mark.parametrize(
    "text",
    [
        "page,link,clicks\n1,1,1\n1,2,3\n2,1,5\n2,3,5",
        "Weight,Type,Target,Source\n1,x,1,1\n3,x,2,1\n,,,\n5,x,1,2\n5,x,3,2",
        "# Directed graph\n# FromNodeId\tToNodeId\n1\t1\n1\t2\n1\t2\n1\t2\n2\t1\n2\t3",
        "1 1 0.5\n1 2 1.5\n2 1 1\n2 3 1",
    ],
)
def test_forms_of_edges(saved, text):
    chain = mk.read_edges(saved(text))
    assert chain.states == (1, 2, 3)
    assert_exact(chain.transitions, ROWS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from,to\na,b\nb,", "line 3, column 'to': an edge needs both"),
        ("from,to,weight\na,b,-1", "line 2, column 'weight'"),
        ("from,weight\na,1\nb,2", "source, target and perhaps weight"),
        ("home,shop\nshop,exit\nexit,bank", "may be an edge or the header"),
    ],
)
def test_wrong_edges(saved, text, message):
    with pytest.raises(ValueError, match=message):
        mk.read_edges(saved(text))


@pytest.mark.parametrize("name", ["table.txt", "table.dat", "table.tsv", "table.txt.gz"])
@pytest.mark.parametrize("delimiter", [" ", "\t", ","])
def test_what_numpy_saves(tmp_path, name, delimiter):
    np.savetxt(path := tmp_path / name, ROWS, delimiter=delimiter)
    assert mk.read_chain(path) == mk.MarkovChain(ROWS)
    np.savetxt(path, [[0, 1], [1, 2], [2, 0]], "%d", delimiter)
    assert mk.read_edges(path).period == 3
