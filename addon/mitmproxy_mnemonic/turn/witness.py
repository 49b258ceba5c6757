"""Whoever records a request, or the idle work after it, is told here what the server's traffic does not show."""

from contextvars import ContextVar

from ..memory.threads import Thread
from ..server.model import Model
from ..wire.model import Json


class Witness:
    """This one takes no notice."""

    def met(self, model: Model) -> Model:
        """Returns the model to work with."""
        return model

    def admitted(self, thread: Thread) -> None:
        """The request is archived, and nothing has been decided about it yet."""

    def warming(self, body: Json) -> None:
        """The server is about to be given the start of the next request."""


witness: ContextVar[Witness] = ContextVar("witness", default=Witness())  # noqa: B039 (it has no state)
