"""The sessions in flows/. Each is played through real mitmdump and llama-server; only the model's words are scripted.

`shows` says what a recording must hold to deserve its name, and is checked when it is made and whenever it is tested.
"""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from mitmproxy_mnemonic.proxy import recordings
from mitmproxy_mnemonic.proxy.flows import CUT, RECALL, RESTORE
from tests.rig import Agent, LlamaServer, Proxy, Stage, models, wait_until

from .work import BUILD_ID, MODULES, NOTES, QUESTION, Work, build_log

WINDOW = 8192
KEY = "sk-flows-0123456789abcdef"


def scenes_in(path):
    return [recorded for run in recordings.runs_in(recordings.read(path)) for recorded in run.scenes]


def write_notes(_, purpose):
    return NOTES if purpose == "notes" else None


def pause_for(path):
    """Waits until the turn that has just ended has had its idle work written."""

    def is_done():
        with contextlib.suppress(recordings.RecordingError):  # it is being written
            last = scenes_in(path)[-1].scene
            return not last.path and last.number > done[-1] and last.number

    done = [0]
    return lambda: done.append(wait_until(is_done))


@dataclass
class Session:
    play: Callable
    shows: Callable
    api: str = "chat"
    stream: bool = True
    options: dict = field(default_factory=dict)
    saves: bool = False

    def record(self, path, scratch):
        slots = scratch / "slots" if self.saves else None
        arguments = ["-w", path, "--set", "save_stream_filter=~m POST"]  # without the rig's calls to /health
        with (
            LlamaServer(models.tiny(), "-np", "1", window=WINDOW, slots=slots) as server,
            Stage(server, script=write_notes) as stage,
            Proxy(stage, scratch / "data", *arguments, slots=slots, **self.options) as proxy,
        ):
            headers = {"authorization": f"Bearer {KEY}", "x-session-id": path.stem}
            agent = Agent(proxy.url, self.api, self.stream, headers=headers)
            self.play(Work(stage, agent, pause_for(path)))


def long_turn(work, modules=MODULES[:8]):
    steps = [step for module in modules for step in work.steps(module)]
    work.turn("Review the other modules, and run the tests of each.", steps, "All are in order.")


def short_turns_and_a_long_one(work):
    work.build()
    work.review(*MODULES[:4])
    long_turn(work, MODULES[4:8])


def ask_after_a_while(work):
    work.build()
    work.review_until(lambda prompt: build_log() not in prompt)
    work.recall()
    work.turn("Thanks. Put that in the changelog later.", [], "I will.")


def ask_with_no_search(work):
    work.build()
    work.review_until(lambda prompt: NOTES in prompt and BUILD_ID not in prompt)
    work.turn(QUESTION, [], f"It was {BUILD_ID}.")


def restart_the_server(work):
    work.build()
    work.review(*MODULES[:2])
    work.stage.server.restart()
    time.sleep(0.3)  # after a shorter silence the proxy does not look for a new server
    work.review(MODULES[2])


def given(recorded):
    return recorded.flow.request.content.decode()


def has_receipts(scenes):
    requests = [s for s in scenes if s.scene.path]
    shown = (f"#{row.first}" in given(s) for s in requests for row in s.scene.picture.rows if row.state == "receipt")
    return any(shown) and any(CUT in s.flow.marked for s in requests)


def recalls_in_mid_stream(path):
    def shows(scenes):
        recalled = [s for s in scenes if [call.purpose for call in s.scene.calls][-2:] == ["answer", "recall"]]
        return any(
            s.scene.path == path
            and RECALL in s.flow.marked
            and BUILD_ID in given(s).rpartition('"role":"tool"')[2]
            and f"Let me check. It was {BUILD_ID}." in s.scene.said
            and b'"recall"' not in s.flow.response.content
            for s in recalled
        )

    return shows


def opens_a_segment_with_notes(scenes):
    asked = [s for s in scenes if s.scene.path and QUESTION in given(s)]
    has_notes = any(call.purpose == "notes" for s in scenes for call in s.scene.calls)
    return has_notes and any(
        NOTES[:60] in given(s) and BUILD_ID in given(s) and "recalled" in s.flow.comment for s in asked
    )


def restores(scenes):
    restored = [s for s in scenes if RESTORE in s.flow.marked]
    return any(int(s.flow.comment.rpartition("cache ")[2].rstrip("%")) > 80 for s in restored)


def repairs_an_overflow(scenes):
    return any(
        [call.status for call in s.scene.calls] == [400, 200] and s.flow.response.status_code == 200 for s in scenes
    )


SESSIONS = {
    "receipts": Session(short_turns_and_a_long_one, has_receipts),
    "recall": Session(
        ask_after_a_while, recalls_in_mid_stream("/v1/chat/completions"), options={"auto_recall": "false"}
    ),
    "notes": Session(ask_with_no_search, opens_a_segment_with_notes, stream=False),
    "restore": Session(restart_the_server, restores, saves=True),
    # The proxy is told of a window that the server does not have, and learns better from its refusal.
    "overflow": Session(long_turn, repairs_an_overflow, options={"window": 2 * WINDOW}),
    "messages": Session(ask_after_a_while, recalls_in_mid_stream("/v1/messages"), "messages"),
    "responses": Session(ask_after_a_while, recalls_in_mid_stream("/v1/responses"), "responses"),
}
