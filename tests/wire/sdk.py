"""The vendors' own clients, answered in process by a dialect. They check every reply against their types."""

import anthropic
import httpx2
import openai

from mitmproxy_mnemonic.wire.model import Refusal
from mitmproxy_mnemonic.wire.routes import dialect_for


def client_for(vendor, events, refusal=None, requests=None):
    """With events, a refusal comes after them in the stream. `requests` collects what was read."""

    def answer(http):
        dialect = dialect_for(http.url.path)
        try:
            request = dialect.read(http.content, http.headers)
            if not events:
                raise refusal
        except Refusal as error:
            return _response(error.status, "application/json", dialect.error(error))
        if requests is not None:
            requests.append(request)
        writer = dialect.writer(request)
        if not request.stream:
            return _response(200, "application/json", writer.whole(events))
        stream = writer.start() + b"".join(writer.keep_alive() + writer.write([event]) for event in events)
        return _response(200, "text/event-stream", stream + (writer.fail(refusal) if refusal else b""))

    return {"openai": openai.OpenAI, "anthropic": anthropic.Anthropic}[vendor](
        base_url="http://127.0.0.1/v1" if vendor == "openai" else "http://127.0.0.1",
        api_key="dummy",
        max_retries=0,
        http_client=httpx2.Client(transport=httpx2.MockTransport(answer), trust_env=False),
        _strict_response_validation=True,
    )


def _response(status, content_type, content):
    return httpx2.Response(status, headers={"content-type": content_type}, content=content)
