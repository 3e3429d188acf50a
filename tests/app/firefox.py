"""Driving Firefox by WebDriver BiDi, since Playwright drives only its own build of it."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager

from websockets.sync.client import connect

ENTER, CONTROL = "\ue007", "\ue009"
_PATIENCE_SECONDS = 60
_MAIN = "document.querySelector('main')?.innerHTML.slice(0, 1000)"


class Tab:
    def __init__(self, socket):
        self._socket = socket
        self.send("session.new", capabilities={})
        self._context = self.send("browsingContext.getTree")["contexts"][0]["context"]

    def send(self, method, **parameters):
        self._socket.send(json.dumps({"id": 0, "method": method, "params": parameters}))
        answer = json.loads(self._socket.recv(_PATIENCE_SECONDS))
        assert answer["type"] == "success", answer
        return answer["result"]

    def goto(self, address):
        self.send("browsingContext.navigate", context=self._context, url=address, wait="complete")

    def resize(self, width, height):
        size = {"width": width, "height": height}
        self.send("browsingContext.setViewport", context=self._context, viewport=size)

    def evaluate(self, expression):
        answer = self.send(
            "script.evaluate",
            expression=f"JSON.stringify(({expression}) ?? null)",
            target={"context": self._context},
            awaitPromise=False,
        )
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def wait_for(self, expression):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (value := self.evaluate(expression)):
            assert time.monotonic() < deadline, f"{expression} on {self.evaluate(_MAIN)}"
            time.sleep(0.05)
        return value

    def type(self, keys, held=""):
        presses = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        down, up = ([{"type": kind, "value": key} for key in held] for kind in ("keyDown", "keyUp"))
        self._perform("key", [*down, *presses, *up])

    def drag(self, points):
        first, *rest = ({"type": "pointerMove", "x": round(x), "y": round(y)} for x, y in points)
        press, release = ({"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp"))
        self._perform("pointer", [first, press, *rest, release])

    def _perform(self, kind, actions):
        source = {"type": kind, "id": kind, "actions": actions}
        self.send("input.performActions", context=self._context, actions=[source])


@contextmanager
def firefox(profile):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "This test needs firefox-esr or firefox on the PATH."
    profile.mkdir()
    # Firefox would fetch things for itself.
    settings = {"network.dns.disabled": True, "network.captive-portal-service.enabled": False}
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in settings.items())
    (profile / "user.js").write_text("".join(lines))
    arguments = [program, "--headless", "--profile", profile, "--remote-debugging-port=0"]
    with (profile / "log").open("w") as log, subprocess.Popen(arguments, stderr=log) as process:
        try:
            deadline, started = time.monotonic() + _PATIENCE_SECONDS, "BiDi listening on "
            while started not in (said := (profile / "log").read_text()):
                assert process.poll() is None, said
                assert time.monotonic() < deadline, said
                time.sleep(0.1)
            address = said.partition(started)[2].split()[0]
            with connect(f"{address}/session", proxy=None, max_size=None) as socket:
                yield Tab(socket)
        finally:
            process.terminate()
