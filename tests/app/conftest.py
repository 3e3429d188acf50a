import shutil

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tests import helpers

PATIENCE_MS = 60_000  # the machine may be busy, and only a failure waits this long
expect.set_options(timeout=PATIENCE_MS)


# Playwright keeps an event loop running, which must be gone before another module's tests.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    assert chromium, "The browser tests need chromium on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a tab. No page may raise an error, or ask for anything from elsewhere."""
    contexts, faults = {}, []

    def open_tab(address, script="", **options):
        if (key := repr(options)) not in contexts:
            contexts[key] = browser.new_context(**options)
        page = contexts[key].new_page()
        page.add_init_script(script)
        page.set_default_timeout(PATIENCE_MS)
        own = ("http://127.0.0.1:", "file:", "data:", "blob:")
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent.url))
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on(
            "console", lambda line: "Content Security" in line.text and faults.append(line.text)
        )
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(address)
        return page

    yield open_tab
    for context in contexts.values():
        context.close()
    assert not faults


@pytest.fixture
def images(tmp_path):
    """4 classes of 40 images, in subfolders that tell the truth."""
    return helpers.write_classes(tmp_path / "photos", [0, 4, 9, 14], 40)


@pytest.fixture
def features(images):
    """A model in which each subfolder is a cluster, and which needs no compiling."""

    def describe():
        files = sorted(images.rglob("*.png"))
        folders = np.unique([file.parent.name for file in files], return_inverse=True)[1]
        rows = np.eye(16)[folders] + np.random.default_rng(0).normal(0, 0.1, (len(files), 16))
        paths = [file.relative_to(images).as_posix() for file in files]
        np.savez(images.parent / "features.npz", features=rows, paths=paths)
        return images.parent / "features.npz"

    return describe


@pytest.fixture
def table(tmp_path):
    return tmp_path / "labels.csv"
