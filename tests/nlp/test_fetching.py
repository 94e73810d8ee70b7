"""Fetching, from a server on the loopback interface. No test reaches any other."""

import gzip
import hashlib
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import markovia as mk
from markovia.cli import main
from markovia.nlp.formats import published

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the cache cannot be moved")

CHINESE = published.TREEBANKS["chinese"]
CONTENT = b"1\tdogs\t_\tNOUN\t_\t_\t_\t_\t_\t_\n2\tbark\t_\tVERB\t_\t_\t_\t_\t_\t_\n\n"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.paths.append(self.path)
        self.send_response(server.status)
        self.send_header("Content-Length", len(server.content) + server.n_missing)
        self.end_headers()
        self.wfile.write(server.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.chdir(tmp_path)
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.status, server.content, server.n_missing = [], 200, CONTENT, 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def small_treebank(monkeypatch):
    blob_id = hashlib.sha1(f"blob {len(CONTENT)}\0".encode() + CONTENT).hexdigest()
    pinned = CHINESE._replace(blob_id=blob_id)
    monkeypatch.setitem(published.TREEBANKS, "chinese", pinned)
    monkeypatch.setattr(published, "MAX_BYTES", 1000)
    return pinned


def test_the_second_call_uses_the_cache(server, small_treebank, capsys):
    tagger = mk.fetch_tagger("Chinese", mirror=server.url + "/")
    assert tagger.tag_text("dogs bark") == [("dogs", "NOUN"), ("bark", "VERB")]
    assert "CC BY-SA 4.0" in capsys.readouterr().err
    assert mk.fetch_tagger("chinese", mirror=server.url) == tagger
    assert server.paths == [
        "/UniversalDependencies/UD_Chinese-GSDSimp/eb3aed31ebb170897405ee5cd1db83a1a0b11864"
        "/zh_gsdsimp-ud-train.conllu"
    ]
    small_treebank.tagger_path().write_text("{")
    with pytest.raises(ValueError, match="delete that file"):
        mk.fetch_tagger("chinese", mirror=server.url)


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        ({"content": CONTENT.replace(b"dogs", b"cats")}, "its checksum is"),
        ({"content": CONTENT[:20], "n_missing": len(CONTENT) - 20}, "stopped after 20 bytes"),
        ({"content": CONTENT * 100}, "over 1,000 bytes"),
        ({"status": 404}, "404: Not Found; try again, or name another server with --mirror"),
    ],
)
def test_a_bad_reply_is_refused_and_not_cached(server, small_treebank, capsys, reply, message):
    vars(server).update(reply)
    assert main(["tag", "fetch", "chinese", "--mirror", server.url]) == 1
    assert message in capsys.readouterr().err
    assert list(small_treebank.tagger_path().parent.iterdir()) == []


def test_bad_arguments(server, capsys):
    with pytest.raises(ValueError, match="unknown language 'klingon'"):
        mk.fetch_tagger("klingon", mirror=server.url)
    with pytest.raises(ValueError, match="must begin with https://"):
        mk.fetch_tagger("english", mirror="my-folder")
    assert main(["tag", "apply", "english"]) == 1
    assert "run `markovia tag fetch english`" in capsys.readouterr().err
    assert server.paths == []


def test_the_english_checksum_is_that_of_the_treebank(server, reference_data):
    server.content = gzip.decompress((reference_data / "english_ewt/train.conllu.gz").read_bytes())
    assert published.TREEBANKS["english"].download(server.url) == server.content


def test_a_new_user_tags_text_in_two_commands(server, small_treebank, capsys, tmp_path):
    assert main(["tag", "fetch", "chinese", "--mirror", server.url]) == 0
    assert "markovia tag apply chinese FILE" in capsys.readouterr().out
    (tmp_path / "note.txt").write_bytes("dogs bark\r\n\r\ndogs bark".encode("utf-8-sig"))
    # Only this process has the small treebank's checksum, which is part of the cached file's name.
    small_treebank.tagger_path().rename(CHINESE.tagger_path())
    command = [sys.executable, "-m", "markovia", "tag", "apply", "chinese", "note.txt"]
    output = subprocess.check_output(command, text=True)
    assert output == "dogs/NOUN bark/VERB\n\ndogs/NOUN bark/VERB\n"
    assert len(server.paths) == 1
