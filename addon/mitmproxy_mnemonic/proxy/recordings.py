"""Flow files, as a replay reads and rewrites them."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mitmproxy import exceptions, flow, http, io

from ..record import delta
from ..record.compare import Outcome
from ..record.scene import RecordingError, Scene
from .flows import scene_of


@dataclass(frozen=True)
class Recorded:
    flow: http.HTTPFlow
    scene: Scene

    def outcome(self) -> Outcome:
        response = None if self.flow.is_replay else self.flow.response
        sent = response.content if response and self.scene.path else None
        return Outcome(self.scene, self.flow.request.content or b"", sent)


@dataclass(frozen=True)
class Run:
    scenes: list[Recorded]
    """In the order in which they began."""
    pieces: dict[int, list[bytes]]

    def body_of(self, scene: Scene) -> bytes:
        return delta.join(self.pieces[scene.number])


def read(path: Path) -> list[flow.Flow]:
    try:
        with path.open("rb") as file:
            return list(io.FlowReader(file).stream())
    except (OSError, exceptions.FlowReadException) as error:
        raise RecordingError(f"it cannot be read as mitmproxy flows ({error})") from error


def write(path: Path, flows: Iterable[flow.Flow]) -> None:
    """Replaces the file in one step, and leaves it owner-only."""
    with tempfile.NamedTemporaryFile(dir=path.resolve().parent, delete_on_close=False) as file:
        writer = io.FlowWriter(file.file)
        for each in flows:
            writer.add(each)
        file.close()
        Path(file.name).replace(path.resolve())


def runs_in(flows: Iterable[flow.Flow]) -> list[Run]:
    runs: dict[str, dict[int, Recorded]] = {}
    for each in flows:
        if isinstance(each, http.HTTPFlow) and (scene := scene_of(each)):
            runs.setdefault(scene.run, {}).setdefault(scene.number, Recorded(each, scene))
    if not runs:
        raise RecordingError("it holds no request that Mnemonic served; record one with mitmproxy's -w FILE")
    return [Run([scenes[number] for number in sorted(scenes)], _pieces(scenes)) for scenes in runs.values()]


def _pieces(scenes: dict[int, Recorded]) -> dict[int, list[bytes]]:
    pieces: dict[int, list[bytes]] = {0: []}
    waiting = [recorded.scene for recorded in scenes.values()]
    while waiting:  # mitmweb saves flows in the order of its list, which may put one before its base
        for scene in waiting:
            if scene.base in pieces:
                pieces[scene.number] = delta.apply(scene.body, pieces[scene.base])
        if not any(scene.number in pieces for scene in waiting):
            raise RecordingError("a request builds on an earlier flow that is missing; save all flows, unfiltered")
        waiting = [scene for scene in waiting if scene.number not in pieces]
    return pieces
