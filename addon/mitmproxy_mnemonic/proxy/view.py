"""The "Mnemonic" content view. It needs nothing but the flow, so it works as well on one from a file."""

from mitmproxy import contentviews, ctx, http

from ..record.picture import draw
from ..record.scene import CHAT_PATH, Scene
from ..record.transcript import prompt_lines, quoted, round_lines, stream_lines
from .flows import METADATA, scene_of
from .keeper import OWN

ROUNDS = {"answer": "Answer", "recall": "After recall", "notes": "Handoff notes", "warm": "Warm-up"}
COLUMNS = ["path", "status", "comment"]


class WindowView(contentviews.Contentview):
    name = "Mnemonic"

    def render_priority(self, data: bytes, metadata: contentviews.Metadata) -> float:
        flow = metadata.flow
        is_ours = isinstance(flow, http.HTTPFlow) and (METADATA in flow.metadata or OWN in flow.request.headers)
        return 2 if is_ours else -1

    def prettify(self, data: bytes, metadata: contentviews.Metadata) -> str:
        flow = metadata.flow
        if not isinstance(flow, http.HTTPFlow):
            raise ValueError("This view is for HTTP flows.")
        scene = scene_of(flow)
        if metadata.http_message is flow.request:
            lines = _request(data, flow, scene)
        elif scene and not flow.is_replay:
            lines = _response(flow.request.content or b"", scene)
        else:
            lines = stream_lines(flow.response.status_code if flow.response else 0, data)
        return "\n".join(lines)


def install() -> None:
    if WindowView.name not in contentviews.registry:  # it is there after a reload of the script
        contentviews.add(WindowView)
    if "web_columns" in ctx.options and not ctx.options.has_changed("web_columns"):
        ctx.options.update(web_columns=COLUMNS)


def _request(data: bytes, flow: http.HTTPFlow, scene: Scene | None) -> list[str]:
    if scene and scene.failure and not scene.calls:
        return [flow.comment, *_heading("The start of what the agent sent"), *quoted(data.decode(errors="replace"))]
    picture = draw(scene.picture) if scene and scene.picture else []
    return [flow.comment, *picture, *_heading("What the model was given"), *prompt_lines(data)]


def _response(shown: bytes, scene: Scene) -> list[str]:
    lines = [*_heading("What the agent was sent"), *scene.said.splitlines()] if scene.path else []
    if scene.failure:
        lines += [f"error {scene.failure.status}", *quoted(scene.failure.message)]
    if scene.interrupted:
        lines += ["(the agent hung up)" if scene.path else "Called off by the next request."]
    if len(scene.calls) > 1 or not scene.path:
        for number, call in enumerate((call for call in scene.calls if call.path == CHAT_PATH), 1):
            lines += [*_heading(f"Call {number}: {ROUNDS.get(call.purpose)}"), *round_lines(call, shown)]
    if scene.errands:
        lines += _heading("Looking after the server's cache")
        lines += [
            f"{errand.purpose:<8} {errand.status or '---'} {errand.milliseconds:>6} ms  {errand.method} {errand.path}"
            for errand in scene.errands
        ]
    return "\n".join(lines).strip().splitlines() or ["The server had nothing to say."]


def _heading(text: str) -> list[str]:
    return ["", f"── {text} ".ljust(72, "─")]
