"""What the server answers, and what it refuses."""

import http.client
import io
import json
import os
import socket
import threading
from contextlib import closing, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import pytest
from PIL import Image

from experiments import label
from tests import helpers
from tests.app.screen import answer, expect_saved
from tests.app.serving import app_on, on_disk
from ulda_jax import UldaError
from ulda_jax.app import Session, serving
from ulda_jax.files import as_path


@pytest.fixture
def address(images, features, tmp_path):
    Image.new("RGB", (3000, 2000)).save(images / "kind00/0.png")
    with app_on(images, features(), tmp_path / "labels.csv") as served:
        yield urlsplit(served)


def fetch(address, path, body=None, **headers):
    """`path` follows the token, unless it starts with a slash."""
    connection = http.client.HTTPConnection(address.netloc)
    target = path if path.startswith("/") else address.path + path
    headers |= {"Content-Type": "application/json"}
    connection.request("POST" if body else "GET", target, body and json.dumps(body), headers)
    with connection.getresponse() as response:
        answer = response.status, response.read()
    connection.close()
    return answer


def labelling(path, **cells):
    return {"rows": [{"path": path, "from": {}, "to": cells}]}


def test_nothing_is_served_without_the_token(address):
    assert address.hostname == "127.0.0.1"
    for path in ("", "state", "static/main.js", "shared/dom.js", "image?path=kind00/1.png"):
        assert fetch(address, path)[0] == 200
        for start in ("/", "/wrong/", address.path[:-2] + "/"):
            assert fetch(address, start + path)[0] == 403


def test_other_hosts_and_origins_are_refused_and_a_tunnel_is_not(address, tmp_path):
    change = labelling("kind00/1.png", label="cat")
    for headers in (
        {"Host": "example.org"},
        {"Host": f"127.0.0.1.example.org:{address.port}"},
        {"Origin": "http://example.org"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ):
        assert fetch(address, "state", **headers)[0] == 403
        assert fetch(address, "change", change, **headers)[0] == 403
    assert not (tmp_path / "labels.csv").exists()
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert fetch(address, "change", change, **tunnel)[0] == 200
    assert "kind00/1.png,cat" in (tmp_path / "labels.csv").read_text()


def test_only_listed_images_are_served_and_at_any_size(address, tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "outside.png")
    for path in ("../outside.png", tmp_path / "outside.png", "kind00", ""):
        assert fetch(address, f"image?{urlencode({'path': path})}")[0] == 404
        assert fetch(address, "change", labelling(str(path), label="cat"))[0] == 400
    assert fetch(address, "static/..%2Froutes.py")[0] == 404
    for size, width in (("small", 256), ("large", 1400), ("full", 3000)):
        content = fetch(address, f"image?path=kind00/0.png&size={size}")[1]
        assert Image.open(io.BytesIO(content)).width == width


def test_a_bad_request_gets_its_reason(address, tmp_path):
    for path, body, reason in [
        ("change", ["rows"], "not a change"),
        ("change", {"rows": [{"path": 1}]}, "not a change"),
        ("change", labelling("kind00/1.png", label="\ud800"), "characters"),
        ("change", labelling("kind00/1.png", skipped="maybe"), "yes, no or empty"),
        ("change", {"rows": [], "tag": ["", "note"]}, "cannot be called"),
        ("review", {"passed": "1"}, "proper passed"),
        ("review", {"list": "wrong"}, "two classes"),
        ("sort", {"folder": "gs://bucket/sorted"}, "in a bucket"),
        ("suggestions", {"waiting": [[]]}, "proper waiting"),
        ("audit", {"size": 0}, "1 to 2,000"),
        ("sort", {"folder": "photos/sorted"}, "among the images"),
        ("sort", {"folder": "a\0b"}, "Name a new"),
    ]:
        status, text = fetch(address, path, body)
        assert (status, reason in text.decode()) == (400, True), text
    assert not (tmp_path / "labels.csv").exists()


def test_the_command_names_what_is_wrong(address, images, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "gone.csv").write_text("path,label\nnowhere.png,cat\n")
    for flag, reason in [
        (f"--port={address.port}", "Cannot use port"),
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

    first = labelling("kind00/1.png", label="cat") | {"id": "1"}
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        status, text = fetch(address, "change", first)
    assert (status, b"No space" in text) == (503, True)
    for change in (first, labelling("kind00/1.png", label="dog") | {"id": "2"}, first):
        assert fetch(address, "change", change)[0] == 200
    assert on_disk(table) == {"kind00/1.png": "dog"}


def test_a_skip_from_a_tab_that_lags_leaves_the_label(address, table):
    fetch(address, "change", labelling("kind00/1.png", label="cat"))
    skip = {"path": "kind00/1.png", "from": {"label": ""}, "to": {"label": "", "skipped": "yes"}}
    assert fetch(address, "change", {"rows": [skip]})[0] == 200
    assert on_disk(table) == {"kind00/1.png": "cat"}


def test_a_restart_keeps_the_port_and_refuses_the_old_address(table):
    with serving(Session("photos", table)) as first:
        old = urlsplit(first)
    with serving(Session("photos", table)) as second:
        assert urlsplit(second).port == old.port
        assert fetch(old, "state")[0] == 403
        assert fetch(urlsplit(second), "change", labelling("a.png", label="cat"))[0] == 503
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
        direct = urlsplit(f"http://127.0.0.1:{path.removeprefix('/user/ann/proxy/')}")
        for headers in ({"Host": "example.org"}, {"Origin": "https://example.org"}):
            assert fetch(direct, "state", **headers)[0] == 403
        assert fetch(direct, "/a/b/state", Host="hub.example.org")[0] == 403
    assert on_disk(table) == {labelled: "cat"}


def test_the_command_keeps_a_table_in_a_bucket(bucket, images, features, tmp_path, monkeypatch):
    def use_it(_):
        address = urlsplit(printed.getvalue().splitlines()[0])
        assert fetch(address, "change", labelling("kind00/1.png", label="cat"))[0] == 200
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
