"""Chromium, kept from calling home."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.programs import program

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_NO_NAMES = "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"


@contextmanager
def chromium(on_loopback=None):
    rules = f"MAP {on_loopback} 127.0.0.1, {_NO_NAMES}" if on_loopback else _NO_NAMES
    flags = [*_FLAGS, "--no-proxy-server", f"--host-resolver-rules={rules}"]
    path = program("chromium", "apt-get install chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        try:
            yield browser
        finally:
            browser.close()
