"""The prompt for one history: keeps it within the window, and renders it for the server."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from ..memory.recall import Scope
from ..memory.threads import Thread
from ..window.budget import space_for
from ..window.cuts import Cutter, Space
from ..window.exchanges import REACH
from ..window.head import Head
from ..window.shape import shaped
from ..window.sheet import Rules, Sheet
from ..wire.entry import Entry, follow
from ..wire.marks import Cut, Mark
from ..wire.model import Json, Message, Refusal, Request
from ..wire.upstream import chat_message
from .conversation import Conversation
from .parts import Parts


class Prompt:
    def __init__(self, parts: Parts, thread: Thread, conversation: Conversation, request: Request, head: Head) -> None:
        self.parts, self.thread, self.conversation, self.request, self.head = parts, thread, conversation, request, head
        self.sheet = self._sheet(thread.entries)
        self.pending: list[Message] = []
        """This request's recall rounds so far."""
        self.cuts = 0
        self._thread_length = len(thread.entries)

    def previous(self) -> "Prompt | None":
        """The prompt that the last reply answered, which the server still has in its cache."""
        length = self.sheet.last_reply - 1
        is_known = length > self.sheet.base and length >= self.sheet.marks.cut.at
        return self._over(list(self.sheet.entries[:length])) if is_known else None

    def after(self, reply: Message) -> "Prompt":
        """What the next request will begin with."""
        entries = list(self.sheet.entries[: self.sheet.length])
        following = self._over([*entries, follow(entries, reply)])
        following.sheet.last_reply = following.sheet.length
        return following

    def is_current(self) -> bool:
        return len(self.thread.entries) == self._thread_length

    def record(self, mark: Mark) -> None:
        if self.is_current():
            with self.parts.archiving():
                self.parts.threads.mark(self.thread, mark)
        self.sheet.marks.add(mark)

    def size(self) -> int:
        """Of everything between the head and the pending rounds."""
        return self.sheet.size(self.sheet.marks.cut)

    def pending_size(self) -> int:
        piece = self.sheet.scales.piece(self.pending)
        return piece.tokens + piece.reasoning

    def counted(self) -> int:
        return self.head.tokens + self.size() + self.pending_size()

    def reply_room(self) -> int:
        return self.conversation.window - self.conversation.gauge.expected(self.counted())

    def space(self, spare: int = 0) -> Space:
        known = self.conversation
        space = space_for(known.window, self.head.tokens, known.gauge, max(known.replies), self.request.max_tokens)
        pending = self.pending_size()
        return replace(space, room=space.room - pending, utmost=space.utmost - pending, spare=spare)

    def needs_cut(self, spare: int = 0) -> bool:
        cut, space = self.sheet.marks.cut, self.space()
        if cut.at == self.sheet.length and not self.pending:  # it was cut for this very history, as far as it could be
            return self.size() > space.utmost
        return self.size() > space.room - spare or (bool(self.sheet.base) and not cut.opener)

    def fit(self, spare: int = 0) -> None:
        if self.needs_cut(spare):
            self.cut(spare)

    def cut(self, spare: int = 0, *, new_segment: bool = False) -> None:
        self.apply(self.plan(spare, new_segment=new_segment))

    def plan(self, spare: int, *, new_segment: bool) -> Cut:
        space = self.space(spare)
        if space.room > 0:
            cutter = Cutter(self.sheet, space)
            cut = cutter.new_segment() if new_segment else cutter.in_mid_turn()
            if self.sheet.size(cut) <= space.utmost:
                return cut
        raise self._too_large()

    def apply(self, cut: Cut) -> None:
        self.record(cut)
        self.cuts += 1
        self.sheet.memo.trim(self.sheet.length - REACH, set(cut.kept))

    def body(self, *more: Message, cut: Cut | None = None) -> Json:
        """Under `cut`, if one is only planned so far."""
        shown = self.sheet.messages(cut or self.sheet.marks.cut)
        messages = [*shown, *self.sheet.scales.piece(self.pending).messages, *more]
        return chat_body(self.request, self.head, messages, self.sheet.scales.rules)

    def scope(self) -> Scope:
        sheet = self.sheet
        return Scope(
            conversation=self.thread.branch.conversation,
            entries=sheet.entries if len(sheet.entries) == sheet.length else sheet.entries[: sheet.length],
            whole=sheet.whole(sheet.marks.cut),
            visible="\n".join(sheet.visible_texts(sheet.marks.cut)),
            count=sheet.scales.text,
            documents=self.head.documents,
        )

    def _sheet(self, entries: list[Entry]) -> Sheet:
        # The marks are copied because a later request may cut the same thread while this one still runs.
        known, thread = self.conversation, self.thread
        return Sheet(entries, thread.branch.base, copy(thread.marks), known.scales, known.memo, self.head.recall)

    def _over(self, entries: list[Entry]) -> "Prompt":
        other = Prompt(self.parts, self.thread, self.conversation, self.request, self.head)
        other.sheet = self._sheet(entries)
        return other

    def _too_large(self) -> Refusal:
        head, window = self.head, self.conversation.window
        return Refusal(
            400,
            f"The request cannot fit the model's window of {window} tokens. The system prompt takes "
            f"{head.system_tokens} and {len(head.tools)} tools take {head.tool_tokens}, which leaves too little for "
            "the current request and a reply. Turn off tools or MCP servers that you do not need, or give the server "
            "a larger window (-c).",
            "exceed_context_size_error",
        )


def chat_body(request: Request, head: Head, messages: Sequence[Message], rules: Rules) -> Json:
    body = {"model": request.model} if request.model else {}
    tools = {"tools": head.tools} if head.tools else {}
    return body | request.options | tools | {"messages": list(map(chat_message, shaped(head.system, messages, rules)))}


def streamed(body: Json, max_tokens: int | None) -> Json:
    """The server is always asked to stream, because only then does a disconnect stop it."""
    limit = {} if max_tokens is None else {"max_tokens": max_tokens}
    return body | limit | {"stream": True, "stream_options": {"include_usage": True}}
