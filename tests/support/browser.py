"""Chromium, driven by Playwright."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.needs import missing

DESKTOP, PHONE = {"width": 1200, "height": 860}, {"width": 360, "height": 740}
# The browser can look up no name, so it reaches nothing but loopback.
_OFFLINE = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@contextmanager
def chromium():
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found or missing("Chromium is not installed"), args=_OFFLINE)
