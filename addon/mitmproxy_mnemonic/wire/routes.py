"""Which API a path belongs to."""

from .chat import Chat
from .dialect import Dialect
from .messages import Messages
from .responses import Responses

DIALECTS: dict[str, Dialect] = {dialect.name: dialect for dialect in (Chat(), Messages(), Responses())}

_COUNT_TOKENS = "/messages/count_tokens"
_ROUTES = {"/chat/completions": "chat", "/messages": "messages", _COUNT_TOKENS: "messages", "/responses": "responses"}


def dialect_for(path: str) -> Dialect | None:
    """`path` has no query. None means that the request is not a conversation."""
    return DIALECTS.get(_ROUTES.get(_endpoint(path), ""))


def counts_tokens(path: str) -> bool:
    return _endpoint(path) == _COUNT_TOKENS


def _endpoint(path: str) -> str:
    # A base URL that ends in a slash or in /v1 makes some clients double either.
    return "".join(f"/{step}" for step in path.split("/") if step not in ("", "v1"))
