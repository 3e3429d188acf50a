"""Time the labelling app in a real browser, on folders whose features are cached.

python -m experiments.timing.app --sizes=20000,200000

The images are one 640×480 JPEG under many names, and the cache is filled with made-up
features of the model's own size. It needs the dev extra, and chromium on the PATH.
"""

import io
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from absl import flags
from PIL import Image
from playwright.sync_api import Page, sync_playwright

from experiments.support import options
from experiments.support.command import Command
from experiments.support.display import table
from experiments.support.flagfiles import Given
from experiments.timing.contenders import alone
from ulda_jax._base.errors import UldaError
from ulda_jax._base.progress import Progress, silent
from ulda_jax.images.decoding import Entry
from ulda_jax.images.folders import scan
from ulda_jax.images.pictures import EIGHT_BIT
from ulda_jax.labels.tables import write_table
from ulda_jax.store.feature_cache import Computed, as_record, cached_rows
from ulda_jax.store.loading import load_model
from ulda_jax.store.model import Model
from ulda_jax.store.packing import networks

_CLASSES = 8
_REPEATS = 10
_PATIENCE_MS = 600_000
_PAUSE_MS = 300  # between labels, as the quickest person would
# Resolves to the seconds from a key to the frame after `ready` holds.
_AFTER_A_KEY = """async ready => {
    const start = performance.now();
    document.querySelector("input.answer").dispatchEvent(
        new KeyboardEvent("keydown", {key: "1", bubbles: true}));
    const holds = {
        image: () => document.querySelector(".stage > img")?.naturalWidth,
        saved: () => document.querySelector("#status.saved"),
        predicted: (before => () => document.querySelector(".lists").textContent !== before)(
            document.querySelector(".lists")?.textContent),
    }[ready];
    do await new Promise(requestAnimationFrame); while (!holds());
    return (performance.now() - start) / 1000;
}"""


def define_flags(values: flags.FlagValues) -> None:
    options.define(values, "sizes", (20_000, 200_000), "How many images each folder has.", int)
    options.define(values, "labels", (30, 2000), "How many labels there are at the start.", int)
    options.define(values, "model", "", "Whose features are cached. Default: the app's.")
    options.define(values, "workdir", "runs/app_timing", "Keeps the folders and their cache.")


def _name(number: int) -> str:
    return f"{number // 1000:03d}/{number:06d}.jpg"


def _made_up(model: Model, wanted: Mapping[int, Entry], _: Progress) -> Iterator[Computed]:
    """Image `n` belongs to class `n % _CLASSES`."""
    random = np.random.default_rng(0)
    centres = random.standard_normal((_CLASSES, model.feature_size))
    for some in np.array_split(list(wanted), len(wanted) // 4096 + 1):
        rows = random.normal(centres[some % _CLASSES], 3)
        yield {n: as_record(EIGHT_BIT, row) for n, row in zip(some.tolist(), rows, strict=True)}, {}


def _prepare(folder: Path, size: int, model: str) -> None:
    parts, receipt = networks(load_model(model)), folder.with_suffix(".txt")
    digests = " ".join(network.digest for network in parts)
    if receipt.exists() and receipt.read_text() == digests:
        return
    picture = io.BytesIO()
    Image.linear_gradient("L").resize((640, 480)).save(picture, "JPEG", quality=30, optimize=True)
    for number in range(size):
        if not (file := folder / _name(number)).exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(picture.getvalue() + f"{size} {number}".encode())  # no two alike
    scanned = scan(folder)
    for network in parts:
        cached_rows(network, scanned.entries, scanned.facts(), silent, _made_up)
    receipt.write_text(digests)


def _median(page: Page, ready: str) -> float:
    def once() -> float:
        page.wait_for_timeout(_PAUSE_MS)
        return page.evaluate(_AFTER_A_KEY, ready)

    return statistics.median(once() for _ in range(_REPEATS))


def _measure(page: Page, folder: Path, labels: int, model: str) -> dict[str, str]:
    path = folder.with_suffix(".csv")
    write_table(path, ("path", "label"), ((_name(n), f"c{n % _CLASSES}") for n in range(labels)))
    arguments = [f"--images={folder}", f"--labels={path}", f"--model={model}", "--nobrowser"]
    start = time.perf_counter()
    app = subprocess.Popen(
        [sys.executable, "-m", "experiments.label", *arguments], stdout=subprocess.PIPE, text=True
    )
    try:
        assert app.stdout
        page.goto(app.stdout.readline().strip())
        page.wait_for_selector(".stage > img")
        first = time.perf_counter() - start
        image, saved = _median(page, "image"), _median(page, "saved")
        page.click("nav >> text=Review")
        page.wait_for_selector(".tile")
        predicted = _median(page, "predicted")
        page.click("nav >> text=Take away")
        with page.expect_download():
            page.click("text=Download predictions.csv")
    finally:
        app.terminate()
        usage = os.wait4(app.pid, 0)[2]
    return {
        "First image (s)": f"{first:.1f}",
        "Next image (s)": f"{image:.2f}",
        "Saved (s)": f"{saved:.2f}",
        "New predictions (s)": f"{predicted:.2f}",
        "Peak memory (GB)": f"{usage.ru_maxrss * 1024 / 1e9:.2f}",  # Linux counts it in KiB
    }


def run(values: flags.FlagValues, _: Given) -> None:
    if not (chromium := shutil.which("chromium")):
        raise UldaError("This needs chromium on the PATH.")
    workdir = Path(values.workdir).expanduser().absolute()
    # Made-up features must stay out of the user's cache, and downloaded weights in it.
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    os.environ.setdefault("HF_HOME", str(cache / "huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(workdir / "cache")
    for size in values.sizes:
        # In a process of its own, since a child's peak memory starts from its parent's.
        alone(_prepare, workdir / str(size), size, values.model)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(_PATIENCE_MS)
        rows = [
            {"Images": f"{size:,}", "Labels": f"{labels:,}"}
            | _measure(page, workdir / str(size), labels, values.model)
            for size in values.sizes
            for labels in values.labels
        ]
    print(table(rows))


command = Command(__doc__, define_flags, run)

if __name__ == "__main__":
    command.main()
