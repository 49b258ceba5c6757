"""What is remembered about a conversation between its requests. All of it can be worked out again."""

from collections import deque
from collections.abc import Sequence

from ..memory.identity import tool_names
from ..memory.recall import TOOL_DESCRIPTION, TOOL_PARAMETERS
from ..server.client import Auth
from ..server.model import Model
from ..window.budget import Gauge
from ..window.exchanges import REACH
from ..window.head import Head, head_of, tool_text
from ..window.sheet import Memo, Scales
from ..wire.entry import Entry
from ..wire.model import Json, Message, Request

REPLIES_REMEMBERED = 100


class Conversation:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.scales = Scales(model.counter.count, model.template)
        self.memo = Memo()
        self.gauge = Gauge()
        self.replies: deque[int] = deque([0], REPLIES_REMEMBERED)
        """Sizes of the latest replies."""
        self.history_tokens = 0
        self.requests = 0
        self.verified = 0
        """Our count of the last prompt that the server is known to have read whole."""
        self.notes_tried_at = 0
        """`history_tokens` when notes were last asked for."""
        self.notes_interrupted = False
        self._weighed = 0
        self._head: tuple[tuple[Json, ...], list[Message], Head] | None = None

    @property
    def window(self) -> int:
        return self.gauge.ceiling or self.model.window

    async def head(self, request: Request, system: list[Message], auth: Auth) -> Head:
        if not (self._head and self._head[:2] == (request.tools, system)):
            taken, name = tool_names(request), "recall"
            while name in taken:
                name = f"archive_{name}"
            recall = {"name": name, "description": TOOL_DESCRIPTION, "parameters": TOOL_PARAMETERS}

            def build() -> Head:
                return head_of(system, request.tools, recall, self.scales, self.window)

            if not self.model.counter.exact:
                draft = build()
                texts = [*map(tool_text, [*request.tools, *draft.tools]), draft.system.text if draft.system else ""]
                await self.model.counter.prepare(texts, auth)
            self._head = request.tools, system, build()
        return self._head[2]

    async def weigh_new(self, entries: Sequence[Entry], auth: Auth) -> None:
        new, self._weighed = entries[self._weighed :], len(entries)
        texts = (self.scales.defuse(text) for entry in new[-REACH:] for text in texts_of(entry.message))
        await self.model.counter.prepare(texts, auth)
        for message in (entry.message for entry in new):
            tokens = self.scales.weigh(message) + self.scales.count(message.reasoning)
            self.history_tokens += tokens
            if message.role == "assistant":
                self.replies.append(tokens)


def texts_of(message: Message) -> list[str]:
    return list(filter(None, [message.text, message.reasoning, *(call.arguments for call in message.calls)]))
