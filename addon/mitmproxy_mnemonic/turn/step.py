"""One request of a conversation: rounds with the model until it says something that is meant for the agent."""

import logging
from itertools import count

from msgspec.structs import replace

from ..server.client import Auth
from ..window import wording
from ..wire.events import Event, Finish, Text
from ..wire.marks import Recalls, signature_of
from ..wire.model import Call, Message, Refusal
from ..wire.upstream import message_of
from .idle import Idle, Job
from .notes import write_notes
from .prompt import Prompt
from .report import Report
from .rounds import Rounds
from .sieve import Emit

logger = logging.getLogger(__name__)

RECALL_ROUNDS = 6
LEAST_RESULT = 120


class Step:
    def __init__(self, prompt: Prompt, before_cut: Prompt | None, auth: Auth, idle: Idle) -> None:
        """With `before_cut`, the model first writes notes on that prompt, and the cut is made again with them."""
        self.prompt, self._before_cut, self._auth, self._idle = prompt, before_cut, auth, idle
        self._rounds = Rounds(prompt, auth)
        self._sent: list[Event] = []
        self._report = Report(conversation=prompt.thread.branch.conversation)

    @property
    def body(self) -> bytes:
        return self._rounds.body

    def report(self) -> Report:
        prompt, sheet, cut = self.prompt, self.prompt.sheet, self.prompt.sheet.marks.cut
        attached = (sheet.marks.attachments.get(id) for id in range(sheet.last_reply + 1, sheet.length + 1))
        return replace(
            self._report,
            history_tokens=prompt.head.tokens + prompt.conversation.history_tokens,
            prompt_tokens=prompt.conversation.window - prompt.reply_room(),
            receipts=sum(sheet[id].message.role == "tool" for id in cut.replaced),
            recalled_lines=sum(attachment.lines for attachment in attached if attachment),
            cut=prompt.cuts > 0,
            segment=cut.segment,
            repairs=self._rounds.repairs,
        )

    async def run(self, emit: Emit) -> None:
        try:
            await self._run(emit)
        except BaseException:
            self._idle.turn_ended(None)
            raise

    async def _run(self, emit: Emit) -> None:
        def send(events: list[Event]) -> None:
            self._sent += events
            emit(events)

        await self._prepare_server()
        prompt, completion = self.prompt, 0
        for number in count(1):
            sieve = await self._rounds.play(send, "answer" if number == 1 else "recall")
            said, finish = sieve.message(), sieve.finish
            completion += finish.usage.completion
            recalls = tuple(call for call in said.calls if prompt.head.recall and call.name == prompt.head.recall)
            if not recalls or len(recalls) < len(said.calls) or number > RECALL_ROUNDS + 1:
                break
            prompt.pending.append(said)
            if prompt.space().room < prompt.conversation.window // 4:  # no cut can shrink these rounds
                prompt.pending = [replace(message, reasoning="") for message in prompt.pending]
            prompt.pending += await self._answer(recalls, number)
            prompt.fit()

        has_calls = len(recalls) < len(said.calls)
        if prompt.pending and not has_calls and (recalls or not said.text.strip()) and finish.reason != "length":
            send([Text("\n\n" * bool(message_of(self._sent).text) + wording.GAVE_UP)])
        reply = message_of(self._sent)
        await self._remember(reply, recalls if has_calls else ())
        usage = replace(finish.usage, prompt=finish.usage.prompt or self.report().prompt_tokens, completion=completion)
        self._report.usage = usage
        emit(
            [Finish("stop" if finish.reason == "tool_calls" and not has_calls else finish.reason, usage, finish.extra)]
        )
        self._conclude(reply)

    async def _prepare_server(self) -> None:
        prompt = self.prompt
        if self._before_cut and (notes := await write_notes(self._before_cut, self._auth)):
            prompt.record(replace(notes, at=prompt.sheet.length))
            prompt.cut(prompt.space().room // 2, new_segment=True)
            self._rounds.refresh()
        model, conversation = prompt.conversation.model, prompt.thread.branch.conversation
        self._report.restored = await prompt.parts.cache.restore(model, conversation, self._rounds.json, self._auth)

    async def _answer(self, calls: tuple[Call, ...], number: int) -> list[Message]:
        """Results may fill half of what earlier ones left, so a later search never evicts an earlier one's evidence."""
        prompt = self.prompt
        budget = min(prompt.conversation.window // 8, prompt.space().room // 2) // len(calls)
        scope, results = prompt.scope(), []
        for call in calls:
            if number > RECALL_ROUNDS:
                text = wording.NO_MORE_RECALL
            elif budget < LEAST_RESULT:
                text = wording.NO_ROOM
            else:
                text = await prompt.parts.memory.answer(scope, call.arguments, budget)
                text += wording.LAST_RECALL * (number == RECALL_ROUNDS)
            results.append(Message("tool", (text,), call_id=call.id))
        self._report.recalls += len(calls)
        return results

    async def _remember(self, reply: Message, beside: tuple[Call, ...]) -> None:
        """Stores the hidden exchange before the agent can send its next request, which needs it."""
        prompt = self.prompt
        if prompt.pending or beside:
            results = await self._answer(beside, 1) if beside else []
            at = prompt.sheet.length + 1
            prompt.record(Recalls(at, signature_of(reply), tuple(prompt.pending), beside, tuple(results)))

    def _conclude(self, reply: Message) -> None:
        prompt = self.prompt
        try:
            with prompt.parts.archiving():
                prompt.parts.threads.keep(prompt.thread, "reply", prompt.sheet.length, [reply])
                if prompt.pending:
                    prompt.parts.threads.keep(prompt.thread, "recall", prompt.sheet.length, prompt.pending)
        except Refusal as refusal:  # the agent has the reply, and will send it again
            logger.warning(refusal.message)
        if not reply.calls:
            is_one_off = not prompt.request.tools and prompt.conversation.requests < 2  # such as a summary
            can_follow = (
                reply.text and prompt.is_current() and prompt.sheet[prompt.sheet.length].message.role != "assistant"
            )
            self._idle.turn_ended(Job(prompt.after(reply), self._auth) if can_follow and not is_one_off else None)
