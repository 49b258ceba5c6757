"""What we know about the model that serves a request."""

from typing import Literal

from msgspec import Struct

from .counter import Counter

Kind = Literal["llama-server", "ollama", "lm-studio", "vllm", "other"]


class Template(Struct, frozen=True):
    """The habits of a chat template. The defaults stand in where the server cannot be asked."""

    alternates: bool = False
    """It rejects a user message after a tool result, or two user messages in a row."""
    short_ids: bool = False
    """Call ids must have exactly 9 characters."""
    keeps_reasoning: bool = False
    """It renders reasoning from before the last user message."""
    specials: tuple[str, ...] = ()
    """Texts that would become a special token, other than those of the form `<|...|>`."""
    per_message: int = 6
    """Tokens around the text of a system, user or assistant message."""
    per_result: int = 16
    """Tokens around the text of a tool result, in place of `per_message`."""
    per_call: int = 20
    """Tokens around a call's name and arguments."""


class Model(Struct, frozen=True, kw_only=True):
    name: str
    kind: Kind
    window: int
    identity: str
    """Stands for the weights and the template, and is the same after a restart."""
    counter: Counter
    template: Template = Template()
    boot: str = ""
    """Changes when the server loses its whole cache: with each new process, and with each sleep."""
    can_save: bool = False
    slots: int = 1

    @property
    def truncates(self) -> bool:
        """The server may drop part of a long prompt without saying so."""
        return self.kind not in ("llama-server", "vllm")

    @property
    def process(self) -> str:
        """The part of `boot` that a sleep leaves as it is."""
        return self.boot.partition(" ")[0]

    def describe(self) -> str:
        server = "an OpenAI-compatible server" if self.kind == "other" else self.kind
        return f"{self.name or 'A model'} on {server}: window of {self.window:,} tokens, {self.counter.method}"
