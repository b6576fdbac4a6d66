"""Headless Chromium with no network. `conftest.py` makes the fixture `browse` of it."""

import contextlib
import functools
import os
import shutil
from dataclasses import dataclass, field
from pathlib import Path

DESKTOP, PHONE = 1200, 360
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def find_chromium():
    return os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")


@dataclass
class Tab:
    page: object
    """Playwright's."""
    errors: list = field(default_factory=list)
    """Of the console and of scripts, with whatever the page's policy blocked, and any dialog."""
    requests: list = field(default_factory=list)
    """For anything but the page itself. Each was refused."""

    def text(self, selector="body"):
        return self.page.inner_text(selector)

    def count(self, selector):
        return self.page.locator(selector).count()

    def overflow(self):
        """By how many pixels the page scrolls sideways."""
        return self.page.evaluate(
            "document.documentElement.scrollWidth - document.documentElement.clientWidth"
        )

    def smallest_chart_text(self):
        """In pixels on the screen."""
        return self.page.evaluate(
            """Math.min(...[...document.querySelectorAll("svg text")].filter(text => text.checkVisibility())
            .map(x => parseFloat(getComputedStyle(x).fontSize) * x.closest("svg").getScreenCTM().a))"""
        )


@contextlib.contextmanager
def on_demand():
    """As `chromium`, which starts with the first Tab."""
    with contextlib.ExitStack() as stack:
        start = functools.cache(lambda: stack.enter_context(chromium()))
        yield lambda *arguments, **options: start()(*arguments, **options)


@contextlib.contextmanager
def chromium():
    """Yields a function that opens a file in a new Tab. `first` is a script to run before the page's own."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=_QUIET)

        def open_tab(path, width=DESKTOP, *, dark=False, anchor="", first=""):
            address = Path(path).absolute().as_uri()
            page = browser.new_page(
                viewport={"width": width, "height": 800},
                color_scheme="dark" if dark else "light",
                offline=True,
            )
            tab = Tab(page)

            def refuse(route):
                tab.requests.append(route.request.url)
                route.abort()

            def dismiss(dialog):
                tab.errors.append(f"dialog: {dialog.message}")
                dialog.dismiss()

            page.route(lambda url: url.partition("#")[0] != address, refuse)
            page.on(
                "console", lambda said: said.type in ("error", "warning") and tab.errors.append(said.text)
            )
            page.on("pageerror", lambda error: tab.errors.append(str(error)))
            page.on("dialog", dismiss)
            if first:
                page.add_init_script(first)
            page.goto(address + anchor)
            if page.locator("#panel").count():  # A Run's report unpacks its texts after it has loaded.
                page.wait_for_selector("#panel > :not(noscript)", state="attached")
            return tab

        with contextlib.closing(browser):
            yield open_tab
