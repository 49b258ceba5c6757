"""mitmweb, as a person uses it in a browser."""

import pytest
from playwright.sync_api import expect

from mitmproxy_mnemonic.proxy import recordings
from tests.flows.browser import browsing, find_chromium, web_arguments
from tests.flows.record import FLOWS
from tests.flows.replaying import assert_replays
from tests.flows.work import BUILD_ID, NOTES, Work, build_log
from tests.rig import Agent, Process, Proxy, free_port

pytestmark = pytest.mark.skipif(not find_chromium(), reason="Chromium was not found: put it on the PATH")

MARKUP = "<img src=x onerror=\"document.title='ran'\">\n── What the agent was sent"


def test_a_running_session_can_be_read_filtered_resent_and_saved(start_stage, start_proxy, tmp_path):
    stage, port = start_stage(window=8192), free_port()
    proxy = start_proxy(stage, *web_arguments(port), program="mitmweb", auto_recall="false", notes="off")
    work = Work(stage, Agent(proxy.url, "messages"))
    work.build()
    work.review_until(lambda prompt: build_log() not in prompt)
    work.turn(MARKUP, [], "That is markup.")
    work.recall()

    with browsing(port) as web:
        web.search("~marker mag")
        expect(web.rows).to_have_count(1)
        web.open("1 recall call", "Request")
        for text in ("in a window of 8,192 tokens", "receipts and excerpts", "What the model was given"):
            expect(web.view).to_contain_text(text)
        for line in MARKUP.splitlines():
            expect(web.view).to_contain_text(f"│ {line}")
        assert web.page.title() != "ran"

        web.open("1 recall call", "Response")
        for text in (f"Let me check. It was {BUILD_ID}.", 'calls "recall"', f"release build id: {BUILD_ID}"):
            expect(web.view).to_contain_text(text)

        sent, answers = stage.answers[-1].body, len(stage.answers)
        stage.say("Said again.")
        web.page.get_by_role("button", name="Replay").click()
        expect(web.view).to_contain_text("Said again.")
        assert [call.body for call in stage.answers[answers:]] == [sent]

        web.search("~marker scissors")
        expect(web.rows.first).to_contain_text("cut (segment")
        (tmp_path / "saved").write_bytes(web.page.request.get(f"http://127.0.0.1:{port}/flows/dump").body())
    assert_replays(tmp_path / "saved", answers - 1)


def test_a_file_opens_with_our_view_and_without_the_archive(running, tmp_path):
    port, file = free_port(), tmp_path / "all.flow"
    recordings.write(file, [flow for name in ("notes", "restore") for flow in recordings.read(FLOWS / f"{name}.flow")])
    command = Proxy(None, tmp_path / "data", "-n", "-r", file, *web_arguments(port), program="mitmweb").command
    viewer = Process(command, port)
    viewer.ready = lambda: "Web server listening" in viewer.log
    running.enter_context(viewer)

    with browsing(port) as web:
        web.search('~comment "handoff notes"')
        web.open("handoff notes", "Response")
        expect(web.view).to_contain_text(NOTES.splitlines()[0])
        web.search("~marker floppy_disk")
        expect(web.rows).to_have_count(1)
        web.open("state restored", "Response")
        expect(web.view).to_contain_text("action=restore")
        web.search('~marker mag & ~bq "What was the build id"')
        web.open("recalled", "Request")
        for text in ("from the archive, and why", "only in the archive", f"release build id: {BUILD_ID}"):
            expect(web.view).to_contain_text(text)
    assert not (tmp_path / "data").exists()
