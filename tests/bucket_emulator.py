"""Google Cloud Storage's JSON API on loopback, for the real gcsfs to talk to.

Its user has rights to objects alone. Listings come in short pages.
"""

import base64
import datetime
import hashlib
import json
import re
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest

_PAGE = 25
_watching = []  # emulators in use


def _refuse_other_addresses(event, arguments):
    if _watching and event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname"):
        address = arguments[1] if event == "socket.connect" else arguments
        if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "localhost", "::1", None):
            _watching[-1].strays.append(address[0])
            raise PermissionError(f"A test tried to reach {address[0]}.")


sys.addaudithook(_refuse_other_addresses)


class Stored(NamedTuple):
    content: bytes
    generation: int


class Emulator(ThreadingHTTPServer):
    """Holds `gs://bucket`. `fault(method, name)` may return a status to answer with."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.objects, self.uploads, self.downloads, self.strays = {}, {}, [], []
        self.fault, self.lock, self._latest = lambda *_: None, threading.Lock(), 0

    def pipe(self, url, content):
        self._latest = max(self._latest + 1, time.time_ns() // 10**6)
        self.objects[url.removeprefix("gs://bucket/")] = Stored(content, self._latest)

    def copy_in(self, folder, url):
        for file in folder.rglob("*"):
            if file.is_file():
                self.pipe(f"{url}/{file.relative_to(folder).as_posix()}", file.read_bytes())

    def describe(self, name):
        content, generation = self.objects[name]
        updated = datetime.datetime(1970, 1, 1) + datetime.timedelta(milliseconds=generation)
        return {
            "kind": "storage#object",
            "bucket": "bucket",
            "name": name,
            "size": str(len(content)),
            "generation": str(generation),
            "updated": updated.isoformat(timespec="milliseconds") + "Z",
            "md5Hash": base64.b64encode(hashlib.md5(content).digest()).decode(),
        }

    def listing(self, prefix="", delimiter="", maxResults=_PAGE, pageToken="", **_):
        found = set()
        for name in (name for name in self.objects if name.startswith(prefix)):
            cut = name.find("/", len(prefix)) if delimiter else -1
            found.add((name, "items") if cut < 0 else (name[: cut + 1], "prefixes"))
        after = sorted(x for x in found if x[0] > pageToken)
        page = after[: min(int(maxResults), _PAGE)]
        more = {"nextPageToken": page[-1][0]} if len(page) < len(after) else {}
        items = [self.describe(name) for name, kind in page if kind == "items"]
        prefixes = [name for name, kind in page if kind == "prefixes"]
        return {"kind": "storage#objects", "items": items, "prefixes": prefixes, **more}

    def answer(self, method, path, query, headers, body):
        """A status, and bytes or JSON. A resumable upload also gives headers."""
        route = re.fullmatch(r"(/\w+)?/storage/v1/b/([^/]+)/o(?:/(.+))?", path)
        if not route:
            return 403, "The user lacks storage.buckets permissions."
        name = unquote(route[3] or "")
        if query.get("uploadType") == "multipart":
            boundary = re.search('boundary="?([^"]+)', headers["Content-Type"])[1].encode()
            record, body = (x.partition(b"\n\n")[2][:-1] for x in body.split(b"--" + boundary)[1:3])
            name = json.loads(record)["name"]
        elif query.get("uploadType") == "resumable":
            name = query.get("name") or json.loads(body)["name"]
            self.uploads[key := str(len(self.uploads))] = name, bytearray()
            return 200, {}, {"Location": f"{self.address}{path}?upload_id={key}"}
        elif "upload_id" in query:
            name = self.uploads[query["upload_id"]][0]
        if status := self.fault(method, name):
            return status, "Refused by the test."
        if route[2] != "bucket":
            return 404, "No such bucket."
        if "upload_id" in query:
            (so_far := self.uploads[query["upload_id"]][1]).extend(body)
            if headers["Content-Range"].rpartition("/")[2] != str(len(so_far)):
                return 308, b"", {"Range": f"bytes=0-{len(so_far) - 1}"}
            body = bytes(so_far)
        generation = str(self.objects[name].generation if name in self.objects else 0)
        if query.get("ifGenerationMatch", generation) != generation:
            return 412, "The precondition failed."
        if method == "POST":
            self.pipe(name, body)
        elif not name:
            return 200, self.listing(**query)
        elif name not in self.objects:
            return 404, "No such object."
        elif method == "DELETE":
            del self.objects[name]
            return 204, b""
        elif query.get("alt") == "media":
            self.downloads.append(name)
            return 200, self.objects[name].content
        return 200, self.describe(name)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            status, reply, *more = self.server.answer(
                self.command, url.path, dict(parse_qsl(url.query)), self.headers, body
            )
        if isinstance(reply, str):
            reply = {"error": {"code": status, "message": reply}}
        content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in ({"Content-Length": len(content)} | dict(*more)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def bucket(monkeypatch):
    """The emulator behind an empty `gs://bucket`, for this process and those that it starts."""
    emulator = Emulator()
    threading.Thread(target=emulator.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", emulator.address)
    # Without these, gcsfs may ask a cloud's metadata server where it runs, or use gRPC.
    monkeypatch.setenv("GCSFS_NO_TELEMETRY", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    _watching.append(emulator)
    monkeypatch.setattr("gcsfs.retry.is_retriable", lambda error: False)  # it would wait 35 s
    yield emulator
    _watching.remove(emulator)
    emulator.shutdown()
    emulator.server_close()
    assert not emulator.strays
