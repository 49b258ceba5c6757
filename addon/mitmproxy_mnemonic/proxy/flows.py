"""What we put on a flow and read back from it: its comment, its marker, its address and its scene."""

import logging
from urllib.parse import urlsplit

from mitmproxy import flow as flows
from mitmproxy import http

from ..record import scene as scenes
from ..record.scene import Scene

logger = logging.getLogger(__name__)

METADATA = "mnemonic"
CUT, RECALL, RESTORE = ":scissors:", ":mag:", ":floppy_disk:"
LONGEST_LINE = 500


def attach(flow: http.HTTPFlow, scene: Scene) -> None:
    flow.metadata[METADATA] = scenes.encode(scene)


def scene_of(flow: flows.Flow) -> Scene | None:
    """Raises RecordingError."""
    return scenes.decode(flow.metadata[METADATA]) if METADATA in flow.metadata else None


def mark(flow: http.HTTPFlow, *, cut: bool = False, recall: bool = False, restore: bool = False) -> None:
    """A flow has one marker, so several are joined. `~marker` finds each; mitmweb draws them as one red dot."""
    flow.marked = CUT * cut + RECALL * recall + RESTORE * restore or flow.marked


def tell(flow: http.HTTPFlow, line: str) -> None:
    flow.comment = "".join(character if character.isprintable() else " " for character in line[:LONGEST_LINE])
    logger.info(flow.comment)


def address_to(flow: http.HTTPFlow, upstream: str) -> None:
    url = urlsplit(upstream)
    flow.request.scheme, flow.request.host = url.scheme, url.hostname or ""
    flow.request.port = url.port or (443 if url.scheme == "https" else 80)
