"""Headless Chromium for the pages that threadsift writes."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

# Without these, Chromium calls its maker's hosts at every start.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
]
LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 740}


@contextmanager
def watched_tab():
    """A tab at laptop width. The test fails if its page asks for an address, opens a dialog or throws an error."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "There is no chromium on PATH. Install it: apt install chromium"
    faults = []

    def on_dialog(dialog):
        faults.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    def on_request(route):
        faults.append(f"request: {route.request.url}")
        route.abort()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        context = browser.new_context(viewport=LAPTOP)
        context.route(lambda url: not url.startswith(("file:", "data:", "blob:")), on_request)
        tab = context.new_page()
        tab.on("dialog", on_dialog)
        tab.on("pageerror", lambda error: faults.append(f"error: {error}"))
        yield tab
        browser.close()
    assert faults == []
