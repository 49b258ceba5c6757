"""mitmweb in headless Chromium. `python -m tests.flows.browser` takes the picture in docs/ again."""

import contextlib
import json
import re
import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.rig import Agent, LlamaServer, Proxy, Stage, free_port, models, wait_until
from tests.rig.places import ROOT

from .sessions import WINDOW, write_notes
from .work import BUILD_ID, NOTES, QUESTION, Work

PASSWORD = "only-for-tests"
COLUMN_WIDTHS = {"path": 355, "status": 55, "comment": 490}  # as if dragged there


def find_chromium():
    return next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)


def web_arguments(port):
    return ["--web-port", port, "--no-web-open-browser", "--set", f"web_password={PASSWORD}"]


class Page:
    def __init__(self, page):
        self.page, self.rows = page, page.locator(".flow-table tbody tr:has(.col-path)")
        self.view = page.locator(".flow-detail .contentview")

    def search(self, expression):
        self.page.locator("header nav a", has_text="Flow List").click()
        box = self.page.get_by_placeholder("Search")
        box.fill(expression)
        box.press("Enter")

    def open(self, comment, tab):
        self.rows.filter(has_text=comment).last.locator(".col-path").click()
        self.page.locator(".flow-detail nav a", has_text=tab).click()


@contextlib.contextmanager
def browsing(port):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium())
        page = browser.new_page(viewport={"width": 1760, "height": 980})
        page.add_init_script(f"localStorage.setItem('mitmweb-column-widths', '{json.dumps(COLUMN_WIDTHS)}')")
        expect.set_options(timeout=30_000)
        page.goto(f"http://127.0.0.1:{port}/?token={PASSWORD}")
        yield Page(page)
        browser.close()


def take_picture(path):
    port = free_port()
    with (
        tempfile.TemporaryDirectory() as scratch,
        LlamaServer(models.tiny(), "-np", "1", window=WINDOW) as server,
        Stage(server, script=write_notes) as stage,
        Proxy(stage, Path(scratch), *web_arguments(port), program="mitmweb") as proxy,
    ):

        def pause():
            wait_until(lambda: stage.calls[-1].kind == "warm" and stage.calls[-1].read)

        work = Work(stage, Agent(proxy.url), pause)
        work.build()
        work.review_until(lambda prompt: NOTES in prompt and BUILD_ID not in prompt)
        work.turn(QUESTION, [], f"It was {BUILD_ID}.")
        with browsing(port) as web:
            web.search("~m POST")
            web.page.locator(".flow-table").evaluate("table => table.scrollTo(0, table.scrollHeight)")
            web.open(re.compile(r"\b1 line recalled"), "Request")
            expect(web.view).to_contain_text("holds build")
            web.page.screenshot(path=path)


if __name__ == "__main__":
    take_picture(ROOT / "docs" / "mitmweb.png")
