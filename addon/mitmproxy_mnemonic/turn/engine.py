"""The product without its transport: takes an agent's request and gives back a step to run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from weakref import WeakKeyDictionary

from filelock import FileLock, Timeout

from ..memory.archive import Archive, ArchiveError
from ..memory.folder import Folder
from ..memory.recall import Memory
from ..memory.threads import Thread, Threads, split_system
from ..server.cache import Cache
from ..server.client import Auth, Server
from ..server.model import Model
from ..window.head import tool_text
from ..window.sheet import Scales
from ..wire.limits import check_unanswered
from ..wire.model import Message, Refusal, Request
from .conversation import Conversation, texts_of
from .idle import Idle
from .parts import Parts
from .prompt import Prompt
from .settings import Settings
from .side import SideStep
from .step import Step
from .unasked import fit_and_attach
from .witness import witness

LOCK_WAIT_MS = 500  # every stream stands still meanwhile


class Engine:
    def __init__(self, settings: Settings, server: Server | None = None) -> None:
        """Raises ArchiveError if the data folder cannot be used."""
        folder = Folder(settings.data)
        archive = Archive(folder, create=True)
        self._lock = FileLock(folder.lock, mode=0o600)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            archive.close()
            message = f"Another Mnemonic is using {folder.root}. Stop it, or give this one its own mnemonic_data."
            raise ArchiveError(message) from None
        archive.db.execute(f"PRAGMA busy_timeout = {LOCK_WAIT_MS}")
        server = server or Server(settings.upstream, settings.window, settings.tokenizer)
        cache = Cache(server, folder.states, settings.slots, settings.state_limit, lambda c: bool(archive.latest_of(c)))
        self.parts = Parts(settings, Threads(archive), Memory(folder), server, cache)
        self.idle = Idle()
        self._conversations: WeakKeyDictionary[Thread, Conversation] = WeakKeyDictionary()

    def close(self) -> None:
        """Leaves only the server's connections, which `parts.server.close` ends."""
        self.idle.stop()
        self.parts.memory.close()
        self.parts.threads.archive.close()
        self._lock.release()

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Around anything that uses the model, so that it never waits for idle work."""
        self.idle.request_began()
        try:
            yield
        finally:
            self.idle.request_ended()

    async def begin(self, request: Request, auth: Auth) -> Step | SideStep:
        check_unanswered(request.messages)
        model = witness.get().met(await self.parts.server.model(request.model, auth))
        system, history = split_system(request.messages)
        as_step = partial(self._step, request, system, history, model, auth)
        if not history or not (request.tools or any(message.role == "assistant" for message in history)):
            await model.counter.prepare([message.text for message in history], auth)
            if (side := SideStep(self.parts, model, request, auth, as_step)).fits:
                return side
        return await as_step()

    async def count_tokens(self, request: Request, auth: Auth) -> int:
        """The size of what was sent. For a conversation, no more than the model would be given."""
        model = await self.parts.server.model(request.model, auth)
        tools = list(map(tool_text, request.tools))
        await model.counter.prepare([*tools, *(text for m in request.messages for text in texts_of(m))], auth)
        scales = Scales(model.counter.count, model.template)
        tokens = sum(map(scales.weigh, request.messages)) + sum(map(scales.count, tools))
        is_conversation = any(message.role == "assistant" for message in request.messages)
        return min(tokens, model.window) if is_conversation else tokens

    async def _step(
        self, request: Request, system: list[Message], history: Sequence[Message], model: Model, auth: Auth
    ) -> Step:
        if not any(message.role == "user" for message in history):
            raise Refusal(400, "The conversation has no user message.")
        with self.parts.archiving():
            thread = self.parts.threads.admit(request)
        witness.get().admitted(thread)
        self.parts.memory.notice(thread.branch.conversation, thread.entries)
        self.idle.step_began(thread.branch.conversation)
        conversation = self._conversation(thread, model)
        conversation.requests += 1
        prompt = Prompt(self.parts, thread, conversation, request, await conversation.head(request, system, auth))
        await conversation.weigh_new(thread.entries, auth)
        before_cut = prompt.previous() if self.parts.settings.notes == "always" else None
        await fit_and_attach(prompt)
        return Step(prompt, before_cut if prompt.cuts else None, auth, self.idle)

    def _conversation(self, thread: Thread, model: Model) -> Conversation:
        known = self._conversations.get(thread)
        if not known or known.model is not model:
            known = self._conversations[thread] = Conversation(model)
        return known
