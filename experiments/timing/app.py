"""Time the labelling app: its start and its map in a real browser, and its replies in a long study.

python -m experiments.timing.app --sizes=20000,200000 --map=100000 --study=200000

The images are JPEGs of made-up blotches. The start uses the real model, whose weights must have
been downloaded. The map and the study use made-up features. It needs the dev extra, and chromium.
"""

import http.client
import io
import json
import os
import secrets
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
from absl import flags
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from experiments.support import options
from experiments.support.command import Command
from experiments.support.display import table
from experiments.support.flagfiles import Given
from ulda_jax import Project, UldaError
from ulda_jax.app import Session, serving

_CLASSES, _PICTURES, _WIDTH = 8, 2000, 768
_PHOTO, _THUMBNAIL = (640, 480), (32, 24)
_OWN, _ACCEPTED_AT_A_TIME, _REPEATS = 1000, 10_000, 7  # in the study
_KEYS = 25  # enough to need a second round of suggestions
_PATIENCE_MS = 600_000
_PAUSE_MS = 600  # between labels, as a quick person would
# Resolves to the seconds from a key to the frames that show the next image, and "saved".
_AFTER_A_KEY = """async () => {
    const image = () => document.querySelector(".stage > img");
    const [start, before] = [performance.now(), image().alt];
    const until = async holds => {
        do await new Promise(requestAnimationFrame); while (!holds());
        return (performance.now() - start) / 1000;
    };
    document.querySelector("input.answer").dispatchEvent(
        new KeyboardEvent("keydown", {key: "1", bubbles: true}));
    return Promise.all([
        until(() => image()?.naturalWidth && image().alt !== before),
        until(() => document.querySelector("#status.saved")),
    ]);
}"""
# Resolves to the milliseconds between frames, while the map is zoomed in and out at each.
_FRAMES = """async () => {
    const [canvas, times] = [document.querySelector("canvas"), []];
    for (let frame = 0; frame < 120; frame++) {
        const deltaY = frame % 40 < 20 ? -20 : 20;
        canvas.dispatchEvent(new WheelEvent("wheel", {deltaY, clientX: 500, clientY: 400}));
        times.push(await new Promise(requestAnimationFrame));
    }
    return times.slice(1).map((time, at) => time - times[at]);
}"""


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "sizes", (20_000, 200_000), "How many images each start has.", int)
    options.define(values, "map", (100_000,), "How many images each map has.", int)
    text = "How many images each study has. Half of them are answered."
    options.define(values, "study", (200_000,), text, int)
    options.define(values, "model", "", "For the starts. Default: the app's.")
    options.define(values, "workdir", "runs/app_timing", "Keeps the folders of images.")


def _name(number: int) -> str:
    return f"{number // 1000:03d}/{number:06d}.jpg"


def _picture(seed: int, shape: tuple[int, int]) -> bytes:
    random, encoded = np.random.default_rng(seed), io.BytesIO()
    blotches = random.integers(0, 256, (*random.integers(2, 7, 2), 3), np.uint8)
    image = Image.fromarray(blotches).resize(shape, Image.Resampling.BILINEAR)
    image.save(encoded, "JPEG", quality=20, optimize=True)
    return encoded.getvalue()


def _folder(workdir: Path, size: int, shape: tuple[int, int] = _PHOTO) -> Path:
    folder = workdir / f"{size}_of_{shape[0]}"
    if not (folder / _name(size - 1)).exists():
        pictures = [_picture(seed, shape) for seed in range(min(size, _PICTURES))]
        for number in range(size):
            (file := folder / _name(number)).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(pictures[number % _PICTURES] + str(number).encode())  # no two alike
    return folder


def _made_up_features(folder: Path, size: int) -> Path:
    """Image `n` belongs to class `n % _CLASSES`."""
    if not (file := folder.with_suffix(".npz")).exists():
        random = np.random.default_rng(0)
        rows = 3 * random.standard_normal((size, _WIDTH), np.float32)
        rows += random.standard_normal((_CLASSES, _WIDTH), np.float32)[np.arange(size) % _CLASSES]
        np.savez(file, features=rows, paths=[_name(number) for number in range(size)])
    return file


@contextmanager
def _app(folder: Path, model: str | Path, labels: int) -> Iterator[str]:
    """The command, with an empty cache. Gives its address."""
    with tempfile.TemporaryDirectory() as scratch:
        rows = (f"{_name(number)},c{number % _CLASSES}\n" for number in range(labels))
        (path := Path(scratch, "labels.csv")).write_text(f"path,label\n{''.join(rows)}")
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        variables = {"HF_HOME": str(cache / "huggingface"), **os.environ, "XDG_CACHE_HOME": scratch}
        variables.pop("JAX_COMPILATION_CACHE_DIR", None)
        arguments = [f"--images={folder}", f"--labels={path}", f"--model={model}", "--nobrowser"]
        command = [sys.executable, "-m", "experiments.label", *arguments]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as app:
            try:
                assert app.stdout
                yield app.stdout.readline().strip()
            finally:
                app.kill()


def _spread(values: list[float], digits: int) -> str:
    return f"{statistics.median(values):.{digits}f} ({max(values):.{digits}f})"


def _time_start(page: Page, folder: Path, model: str) -> dict[str, str]:
    start = time.perf_counter()
    with _app(folder, model, 0) as address:
        page.goto(address)
        page.wait_for_function("() => document.querySelector('.stage > img')?.naturalWidth")
        first = time.perf_counter() - start
        page.keyboard.type("first\n")
        times = []
        for _ in range(_KEYS):
            page.wait_for_timeout(_PAUSE_MS)
            page.wait_for_function("() => document.querySelector('.stage > img')?.naturalWidth")
            times.append(page.evaluate(_AFTER_A_KEY))
        read = page.evaluate("document.querySelector('.embedding progress')?.value")
    return {
        "First image (s)": f"{first:.1f}",
        "Key to next image (s)": _spread([image for image, _ in times], 2),
        "Key to saved (s)": _spread([saved for _, saved in times], 2),
        "Embedded by then": f"{read:,}" if read else "all",
    }


def _time_map(page: Page, folder: Path, features: Path) -> dict[str, str]:
    with _app(folder, features, 40) as address:
        page.goto(f"{address}#take")
        page.wait_for_selector("form.card")
        page.wait_for_selector(".embedding", state="hidden")
        start = time.perf_counter()
        page.click("nav >> text=Map")
        page.wait_for_selector(".legend button")
        opened = time.perf_counter() - start
        frames = page.evaluate(_FRAMES)
    return {"Map opens (s)": f"{opened:.1f}", "Frame (ms)": _spread(frames, 0)}


def _answered(folder: Path, features: Path, size: int) -> Path:
    """A folder with a table and its history: some labels, then accepted predictions."""
    if not (made := folder.with_name(f"{folder.name}_labels")).exists():
        with tempfile.TemporaryDirectory() as scratch:
            project = Project(folder, Path(scratch, "labels.csv"), model=features)
            answers = [(_name(number), f"c{number % _CLASSES}") for number in range(size // 2)]
            project.label(dict(answers[:_OWN]))
            for start in range(_OWN, len(answers), _ACCEPTED_AT_A_TIME):
                project.accept(dict(answers[start : start + _ACCEPTED_AT_A_TIME]))
            shutil.copytree(scratch, made)
    return made


class _Client:
    """Asks as a page does, and keeps each reply's seconds, CPU seconds and bytes by its purpose."""

    def __init__(self, address: str) -> None:
        self._address, self._table = urlsplit(address), {"revision": 0, "version": ""}
        self.costs: dict[str, list[tuple[float, float, int]]] = {}

    def ask(self, purpose: str, route: str, body: object = None) -> None:
        target = f"{self._address.path}{route}?revision={self._table['revision']}"
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body))
        wall, cpu = time.perf_counter(), time.process_time()
        with closing(http.client.HTTPConnection(self._address.netloc)) as connection:
            connection.request(method, target, content, {"Content-Type": "application/json"})
            reply = (response := connection.getresponse()).read()
        cost = time.perf_counter() - wall, time.process_time() - cpu, len(reply)
        if response.status != 200:
            raise UldaError(reply.decode())
        self.costs.setdefault(purpose, []).append(cost)
        self._table |= json.loads(reply).get("table") or {}

    def label(self, purpose: str, number: int) -> None:
        command: dict[str, Any] = {"id": secrets.token_hex(7), "seen": self._table["version"]}
        command |= {"verb": "label", "answers": {_name(number): f"c{number % _CLASSES}"}}
        self.ask(purpose, "command", command)


def _time_study(workdir: Path, size: int) -> list[dict[str, str]]:
    """The server runs in this process, so the CPU seconds include its work behind."""
    folder = _folder(workdir, size, _THUMBNAIL)
    features = _made_up_features(folder, size)
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(_answered(folder, features, size), scratch, dirs_exist_ok=True)
        project = Project(folder, path := Path(scratch, "labels.csv"), model=features)
        project.features.embedded()
        with serving(session := Session(folder, path)) as address, session.working_on(project):
            client, unanswered = _Client(address), iter(range(size // 2, size))
            client.ask("Opening the page", "state")
            client.ask("The first Review", "review", {})
            for number in range(_REPEATS):
                client.label("A label", next(unanswered))
                client.ask("Review after a label", "review", {})
                row = f"{_name(number)},c".encode()
                path.write_bytes(path.read_bytes().replace(b"%s%d" % (row, number), row + b"7"))
                client.label("A label after an outside edit", next(unanswered))
    return [
        {
            f"With {size:,} images": purpose,
            "Seconds": _spread([cost[0] for cost in costs], 2),
            "CPU seconds": _spread([cost[1] for cost in costs], 2),
            "Reply (kB)": _spread([cost[2] / 1000 for cost in costs], 1),
        }
        for purpose, costs in client.costs.items()
    ]


def _time_in_browser(workdir: Path, values: flags.FlagValues) -> None:
    if not (chromium := shutil.which("chromium")):
        raise UldaError("This needs chromium on the PATH.")
    folders = {size: _folder(workdir, size) for size in (*values.sizes, *values.map)}
    features = {size: _made_up_features(folders[size], size) for size in values.map}
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(_PATIENCE_MS)
        page.on("dialog", lambda dialog: dialog.accept())
        starts = {n: _time_start(page, folders[n], values.model) for n in values.sizes}
        maps = {n: _time_map(page, folders[n], features[n]) for n in values.map}
    for results in filter(None, (starts, maps)):
        print(table([{"Images": f"{size:,}"} | row for size, row in results.items()]), end="\n\n")


def run(values: flags.FlagValues, _: Given) -> None:
    workdir = Path(values.workdir).expanduser().absolute()
    if values.sizes or values.map:
        _time_in_browser(workdir, values)
    for size in values.study:
        print(table(_time_study(workdir, size)), end="\n\n")
    print("Medians, with the longest in brackets.")


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
