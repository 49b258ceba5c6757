"""The agent's own id for a conversation.

Memory is shared under this id, so nothing that can span conversations counts: not `user`, not a plain
`metadata.user_id`, and not `prompt_cache_key`, which Codex's sub-agents share and other clients set per user.
"""

from collections.abc import Mapping

from .decoding import load_object

# The most specific first: a Codex sub-agent has its own `thread-id` and its parent's `session-id`.
HEADERS = (
    "thread-id",
    "x-claude-code-session-id",
    "x-opencode-session-id",
    "x-session-id",
    "session-id",
    "session_id",
    "x-session-affinity",
)


def session_of(headers: Mapping[str, str], from_body: object = None) -> str:
    given = (*map(headers.get, HEADERS), from_body)
    # A header template that the agent failed to fill in is the same in every conversation.
    session = next((value for value in given if isinstance(value, str) and value and "${" not in value), "")
    if session and (agent := headers.get("x-claude-code-agent-id")):
        session = f"{session}/{agent}"
    return session.encode(errors="backslashreplace").decode()


def session_in_user_id(user_id: object) -> object:
    """Claude Code packs a JSON object into `metadata.user_id`."""
    return (load_object(user_id) or {}).get("session_id") if isinstance(user_id, str) else None
