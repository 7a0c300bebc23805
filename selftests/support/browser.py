"""Real Chromium, for the tests and the benchmark of index.html."""

import contextlib
import os
import shutil

from playwright.sync_api import sync_playwright

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
EXECUTABLE = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        # Chromium refuses to run as root with its sandbox on.
        yield playwright.chromium.launch(executable_path=EXECUTABLE, args=FLAGS, chromium_sandbox=os.geteuid() != 0)
