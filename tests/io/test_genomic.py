"""FASTA, FASTQ and lists of reads give a sequence of bases for each read."""

import numpy as np
import pytest

import markovia as mk

pytestmark = pytest.mark.filterwarnings("ignore::markovia.core.notes.ReadingNote")


@pytest.fixture
def read(tmp_path):
    def read(text):
        (path := tmp_path / "reads.txt").write_bytes(text.encode())
        data = mk.read(path)
        bases = "".join(x if isinstance(x, str) else "_" for x in data.values.tolist())
        return [bases[a:b] for a, b in zip(data.offsets, data.offsets[1:], strict=False)]

    return read


def fastq(reads, quality):
    return "".join(f"@r{at} 1:N\n{r}\n+\n{quality * len(r)}\n" for at, r in enumerate(reads))


FORMS = {
    "FASTA": lambda reads: "".join(f">r{at}\n{read}\n" for at, read in enumerate(reads)),
    **{f"FASTQ {mark}": lambda reads, mark=mark: fastq(reads, mark) for mark in 'I@+>#,;"'},
    "FASTQ from Windows": lambda reads: fastq(reads, "I").replace("\n", "\r\n") + "\r\n",
    "list": "\n".join,
    "list with a heading": lambda reads: "\n".join(["sequence", *reads]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("length", "repeats"), [(8, 1), (10, 20), (100, 1), (100, 20)])
@pytest.mark.parametrize("codes", ["", "N", "RYKMSWBDHVN"])
def test_reads(form, length, repeats, codes, read):
    rng = np.random.default_rng(0)
    bases = rng.choice(list("ACGT"), (6, length))
    is_unknown = (rng.random(bases.shape) < 0.15) & bool(codes)
    written = np.where(is_unknown, rng.choice(list(codes or "N"), bases.shape), bases)
    reads, right = ([*map("".join, rows)] for rows in (written, np.where(is_unknown, "_", bases)))
    first = ["TGCA" * (length // 4)]
    assert read(FORMS[form](first + reads * repeats)) == first + right * repeats


@pytest.mark.parametrize("ending", ["@r\nACGT\n", "@r\nACGT\n+\nII", "@r\nAC\nGT\n+\nII\nII\n"])
def test_a_broken_fastq_record_is_named(ending, read):
    with pytest.raises(ValueError, match="line 5: a FASTQ record has four lines"):
        read(fastq(["ACGT"], "I") + ending)


@pytest.mark.parametrize(
    ("text", "right"),
    [
        (">silk\nGAGAGSGAAGSGAGAGY\n", ["GAGAGSGAAGSGAGAGY"]),
        (">insulin\nGIVEQCCTSICSLYQLENYCN\n", ["GIVEQCCTSICSLYQLENYCN"]),
        ("acgtnacgt\nggcatacca\n", ["acgt_acgt", "ggcatacca"]),
        ("ACGTacgt\nggcaTACC\n", ["ACGTACGT", "GGCATACC"]),
        ("HTTHNTHH\n", ["HTTHNTHH"]),
    ],
)
def test_what_is_and_is_not_dna(text, right, read):
    assert read(text) == right


def test_codons_stay_symbols(tmp_path):
    (path := tmp_path / "codons.txt").write_text("\n".join(codons := ["ATG", "GCC", "ATG"] * 3))
    assert mk.read(path).values.tolist() == codons
