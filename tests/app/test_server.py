"""What the server answers, and what it refuses."""

import http.client
import io
import os
import socket
import threading
import time
import tracemalloc
import webbrowser
from contextlib import closing, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from queue import Queue
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
from PIL import Image
from waitress.trigger import trigger

from experiments import label
from tests import helpers
from tests.app.screen import answer, expect_saved
from tests.app.serving import app_for, app_on, ask, fetch, on_disk, sent
from ulda_jax import Project, UldaError, load_model
from ulda_jax.app import Session, opened_in_browser, serving
from ulda_jax.files import as_path
from ulda_jax.labelling.features import FolderFeatures


@pytest.fixture
def address(images, features, tmp_path):
    Image.new("RGB", (3000, 2000)).save(images / "kind00/0.png")
    with app_on(images, features(), tmp_path / "labels.csv") as served:
        yield served


def labelling(path, label, **details):
    return sent("label", {path: label}, **details)


def test_nothing_is_served_without_the_token(address):
    assert urlsplit(address).hostname == "127.0.0.1"
    for path in ("", "state", "static/main.js", "shared/dom.js", "image?path=kind00/1.png"):
        assert fetch(address, path)[0] == 200
        for start in ("/", "/wrong/", urlsplit(address).path[:-2] + "/"):
            assert fetch(address, start + path)[0] == 403


def test_other_hosts_and_origins_are_refused_and_a_tunnel_is_not(address, tmp_path):
    change = labelling("kind00/1.png", "cat")
    for headers in (
        {"Host": "example.org"},
        {"Host": f"127.0.0.1.example.org:{urlsplit(address).port}"},
        {"Origin": "http://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert fetch(address, "state", **headers)[0] == 403
        assert fetch(address, "command", change, **headers)[0] == 403
    assert not (tmp_path / "labels.csv").exists()
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert fetch(address, "command", change, **tunnel)[0] == 200
    assert "kind00/1.png,cat" in (tmp_path / "labels.csv").read_text()


def test_only_listed_images_are_served_and_at_any_size(address, tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "outside.png")
    for path in ("../outside.png", tmp_path / "outside.png", "kind00", ""):
        assert fetch(address, f"image?{urlencode({'path': path})}")[0] == 404
        assert fetch(address, "command", labelling(str(path), "cat"))[0] == 400
    assert fetch(address, "static/..%2Froutes.py")[0] == 404
    for size, width in (("small", 256), ("large", 1400), ("full", 3000)):
        content = fetch(address, f"image?path=kind00/0.png&size={size}")[1]
        assert Image.open(io.BytesIO(content)).width == width


def test_a_bad_request_gets_its_reason(address, tmp_path):
    for path, body, reason in [
        ("command", ["rows"], "not a command"),
        ("command", b"[" * 100_000, "recursion"),
        ("command", sent("erase"), "not a command"),
        ("command", labelling("kind00/1.png", [1, [2]]), "not a command"),
        ("command", labelling("kind00/1.png", {"wet": "maybe"}), "not a command"),
        ("command", labelling("kind00/1.png", "cat", age=-1), "not a command"),
        ("command", labelling("kind00/1.png", "\ud800"), "characters"),
        ("command", labelling("kind00/1.png", "x" * 140_000), "at most 1,000"),
        ("command", labelling("kind00/1.png", {"note": True}), "cannot be called"),
        ("command", labelling("a\0b.png", "cat"), "no longer one of"),
        ("command", sent("label", list="selected:0", answer="cat"), "Select the images"),
        ("command", sent("rename", old="cat", new="dog"), "no class named"),
        ("selection", {"layout": "old", "rows": [0]}, "map has changed"),
        ("review", {"passed": "1"}, "proper passed"),
        ("review", {"list": "wrong"}, "2 or more classes"),
        ("sort", {"folder": "gs://bucket/sorted"}, "in a bucket"),
        ("suggestions", {"waiting": [[]]}, "proper waiting"),
        ("audit", {"size": 0}, "1 to 2,000"),
        ("sort", {"folder": "photos/sorted"}, "among the images"),
        ("sort", {"folder": "a\0b"}, "Name a new"),
    ]:
        status, text = fetch(address, path, body)
        assert (status, reason in text.decode()) == (400, True), text
    assert not (tmp_path / "labels.csv").exists()


def test_a_malformed_request_of_60_mb_is_refused_unread(address):
    body = b"[" + b"{}," * 20_000_000
    tracemalloc.start()
    try:
        assert fetch(address, "command", body)[0] == 413
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_the_browser_is_given_a_private_file_and_not_the_token(visit, address, monkeypatch):
    opened = Queue()
    monkeypatch.setattr(webbrowser, "open", opened.put)
    with opened_in_browser(address):
        link = opened.get(timeout=60)
        assert urlsplit(address).path.strip("/") not in link
        file = Path(urlsplit(link).path)
        assert not (file.stat().st_mode | file.parent.stat().st_mode) & 0o077
        answer(page := visit(link), "cat\n")
        expect_saved(page, 1)
    assert not file.exists()


def test_a_reply_holds_only_what_changed(images, features, table):
    helpers.true_labels(table, images, 30)
    with app_on(images, features(), table) as address:
        first = ask(address, "state")["table"]
        assert len(first["rows"]) == 120
        label = labelling("kind00/35.png", "kind00")
        news = ask(address, f"command?revision={first['revision']}", label)["table"]
        assert news["rows"] == [["kind00/35.png", {"cells": {"label": "kind00"}}]]
        assert (news["tally"]["labelled"], "audit" in news) == (121, False)
        undo = sent("undo", action=label["id"])
        undone = ask(address, f"command?revision={news['revision']}", undo)["table"]
        assert undone["rows"] == [["kind00/35.png", {}]]
        assert (undone["tally"], undone["classes"]) == (first["tally"], first["classes"])
        assert ask(address, f"state?revision={undone['revision']}")["table"] is None


def test_maps_and_lists_follow_a_change_of_features(images, features, table, tmp_path):
    def seen():
        layout = ask(address, "map", {})["layout"]
        places = dict(zip(layout["paths"], np.c_[layout["x"], layout["y"]], strict=True))
        near = sorted(places, key=lambda x: np.linalg.norm(places[x] - places["kind00/9.png"]))
        predicted = ask(address, "review", {"list": "class:a"})["items"]
        return near[:24], [item["path"] for item in predicted]

    helpers.write_labels(table, [("kind00/1.png", "a"), ("kind04/2.png", "b")])
    project = Project(images, table, model=features())
    with np.load(features()) as stored:
        paths, rows = stored["paths"], stored["features"]
    odd = np.array([int(Path(path).stem) % 2 for path in paths])
    np.savez(tmp_path / "tuned.npz", paths=paths, features=rows + 9 * np.eye(16)[8 + odd])
    with app_for(project) as address:
        assert all(path.startswith("kind00") for path in seen()[0])
        project.features = FolderFeatures(load_model(tmp_path / "tuned.npz"), project.folder)
        assert all(int(Path(path).stem) % 2 for paths in seen() for path in paths)


def test_the_command_names_what_is_wrong(address, images, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gone.csv").write_text("path,label\nnowhere.png,cat\n")
    for flag, reason in [
        (f"--port={urlsplit(address).port}", "Cannot use port"),
        ("--port=70000", "0 to 65535"),
        ("--images=absent", "absent does not exist"),
        ("--labels=gone.csv", "nowhere.png"),
        ("--group=plate", "none is named plate"),
        ("--proxy=hub", "like https://"),
    ]:
        assert label.command([f"--images={images}", "--model=features.npz", "--nobrowser", flag])
        assert reason in capsys.readouterr().err


@pytest.mark.filterwarnings("ignore::ulda_jax.UldaWarning")
def test_a_change_is_taken_once_and_not_as_saved_while_the_disk_is_full(
    address, table, monkeypatch
):
    def full(_):
        raise OSError(28, "No space left on device")

    first = labelling("kind00/1.png", "cat")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        status, text = fetch(address, "command", first)
    assert (status, b"No space" in text) == (503, True)
    for change in (first, labelling("kind00/1.png", "dog"), first):
        assert fetch(address, "command", change)[0] == 200
    assert on_disk(table) == {"kind00/1.png": "dog"}


def test_what_a_tab_that_lags_sends_leaves_a_later_answer(address, images, features, table):
    ask(address, "command", labelling("kind00/0.png", "first"))
    lag = {"seen": ask(address, "state")["table"]["version"], "age": 60}
    ask(address, "command", labelling("kind00/1.png", "cat"))
    for verb, said in ("skip", None), ("accept", "dog"), ("label", "dog"), ("label", None):
        ask(address, "command", sent(verb, {"kind00/1.png": said}, **lag))
        assert on_disk(table)["kind00/1.png"] == "cat"
    colleague = Project(images, table, model=features(), labeller="colleague")
    colleague.label({"kind00/2.png": "cat"})
    ask(address, "command", labelling("kind00/2.png", "dog", **lag))
    assert sorted(colleague.disputes()["kind00/2.png"].values()) == ["cat", "dog"]


def test_a_restart_keeps_the_port_and_refuses_the_old_address(table):
    with serving(Session("photos", table)) as first:
        old = urlsplit(first)
    with serving(Session("photos", table)) as second:
        assert urlsplit(second).port == old.port
        assert fetch(first, "state")[0] == 403
        assert fetch(second, "command", labelling("a.png", "cat"))[0] == 503
    with socket.create_server(("127.0.0.1", old.port)), serving(Session("photos", table)) as third:
        assert urlsplit(third).port != old.port


def test_on_windows_the_port_is_bound_exclusively(table, monkeypatch):
    """There `SO_REUSEADDR` at the time of binding takes a port that is in use."""
    options, stand_in = [], socket.SO_KEEPALIVE

    class Recording(socket.socket):
        def bind(self, address):
            wanted = stand_in, socket.SO_REUSEADDR
            options.append([bool(self.getsockopt(socket.SOL_SOCKET, x)) for x in wanted])
            super().bind(address)

    with socket.create_server(("127.0.0.1", 0)) as busy:
        monkeypatch.setattr(socket, "SO_EXCLUSIVEADDRUSE", stand_in, raising=False)
        monkeypatch.setattr(socket, "socket", Recording)
        server = serving(Session("photos", table), busy.getsockname()[1])
        with pytest.raises(UldaError, match="Cannot use port"), server:
            pass
    assert options == [[True, False]]


class Hub(BaseHTTPRequestHandler):
    """As jupyter-server-proxy: it takes /user/ann/proxy/PORT off the path, and keeps the Host."""

    def do_GET(self):
        port, _, path = self.path.removeprefix("/user/ann/proxy/").partition("/")
        if not port.isdigit():
            return self.send_error(404)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = dict(self.headers) | {"Host": "hub.example.org"}
        if "Origin" in headers:
            headers["Origin"] = "https://hub.example.org"
        with closing(http.client.HTTPConnection("127.0.0.1", int(port))) as connection:
            connection.request(self.command, f"/{path}", body, headers)
            response = connection.getresponse()
            self.send_response_only(response.status)
            for header in response.getheaders():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(response.read())

    do_POST = do_GET


def test_it_works_behind_jupyterhubs_proxy_and_lets_in_no_other_host(
    visit, images, features, table, monkeypatch
):
    monkeypatch.setenv("JUPYTERHUB_SERVICE_PREFIX", "/user/ann/")
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub,
        app_on(images, features(), table, proxy="https://hub.example.org") as address,
    ):
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        assert address.startswith("https://hub.example.org/user/ann/proxy/")
        path = urlsplit(address).path
        page = visit(f"http://127.0.0.1:{hub.server_port}{path.rstrip('/')}")
        labelled = answer(page, "cat\n")
        expect_saved(page, 1)
        page.close()
        hub.shutdown()
        direct = f"http://127.0.0.1:{path.removeprefix('/user/ann/proxy/')}"
        for headers in ({"Host": "example.org"}, {"Origin": "https://example.org"}):
            assert fetch(direct, "state", **headers)[0] == 403
        assert fetch(direct, "/a/b/state", Host="hub.example.org")[0] == 403
    assert on_disk(table) == {labelled: "cat"}


def test_the_command_keeps_a_table_in_a_bucket(bucket, images, features, tmp_path, monkeypatch):
    def use_it(_):
        address = printed.getvalue().splitlines()[0]
        assert fetch(address, "command", labelling("kind00/1.png", "cat"))[0] == 200
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(label, "time", SimpleNamespace(sleep=use_it))
    more = helpers.true_labels(tmp_path / "more.csv", images, 1)
    flags = "--labels=gs://bucket/labels.csv", f"--labels={more}", f"--model={features()}"
    with redirect_stdout(printed := io.StringIO()):
        assert not label.command([f"--images={images}", "--nobrowser", *flags])
    saved = as_path("gs://bucket/labels.csv").read_text()
    assert "kind00/1.png,cat" in saved
    assert "kind14/0.png,kind14" in saved
    assert not list(tmp_path.glob("gs*"))


def test_it_stops_cleanly_if_a_last_response_wakes_it_as_it_is_told_to(monkeypatch, tmp_path):
    wake = trigger._physical_pull

    def after_a_response(self):
        wake(self)
        time.sleep(0.2)
        wake(self)

    monkeypatch.setattr(trigger, "_physical_pull", after_a_response)
    with serving(Session(tmp_path, tmp_path / "labels.csv")) as address:
        port = urlsplit(address).port
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
