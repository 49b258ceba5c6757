"""Requests beyond each limit, sent to a running proxy."""

import json
import zlib
from itertools import repeat

from mitmproxy_mnemonic.wire.limits import (
    MAX_BODY_BYTES,
    MAX_EMOJI,
    MAX_FIELDS,
    MAX_MESSAGES,
    MAX_UNANSWERED,
    MAX_VALUES,
)
from tests.rig import Agent, Proxy, Stage

from .work import measured, send

HELLO = b'{"role":"user","content":"Hello."}'
MIB = b" " * 2**20


def run(folder, large):
    """Without `large`, it leaves out what makes the proxy hold hundreds of megabytes."""
    results = {}
    with Stage() as stage, Proxy(stage, folder) as proxy:
        for name, body, headers in [*_small(), *(_large() if large else ())]:
            with measured(proxy) as figures:
                status, text = send(proxy.port, "POST", "/v1/chat/completions", body, headers)
            results[name] = {"status": status, "says": text[:200]} | figures
        assert not stage.answers
        assert Agent(proxy).ask("Still there?").content == "Done."
    return results


def _with(field):
    return b'{"messages":[%s],"extra":%s}' % (HELLO, field)


def _small():
    yield "a declared body over the limit", repeat(MIB), {"content-length": str(MAX_BODY_BYTES + 1)}
    yield "a million levels of nesting", _with(b"[" * 10**6 + b"]" * 10**6), {}
    yield "too many messages", b'{"messages":[%s]}' % b",".join([HELLO] * (MAX_MESSAGES + 1)), {}
    yield "too many without a reply", b'{"messages":[%s]}' % b",".join([HELLO] * (MAX_UNANSWERED + 1)), {}
    yield "too many values", _with(b"[%s[]]" % (b"[]," * MAX_VALUES)), {}
    yield "too many fields", json.dumps(dict.fromkeys(range(MAX_FIELDS + 1))).encode(), {}
    yield "too many half emoji", _with(b'"%s"' % (rb"\ud83d" * (MAX_EMOJI + 1))), {}
    yield "invalid UTF-8", _with(b'"\xff"'), {}
    yield "invalid gzip", HELLO, {"content-encoding": "gzip"}
    packer = zlib.compressobj(1, wbits=31)
    bomb = b"".join(map(packer.compress, repeat(MIB, (MAX_BODY_BYTES >> 20) + 1))) + packer.flush()
    yield "a gzip bomb", bomb, {"content-encoding": "gzip"}


def _large():
    yield "a chunked body without end", repeat(MIB), {}
    yield "a million fields", json.dumps(dict.fromkeys(range(10**6))).encode(), {}
    yield "invalid JSON just under the limit", _with(b'"' + b"a" * (MAX_BODY_BYTES - 100)), {}
    yield "invalid JSON of half emoji", _with(b'"' + rb"\ud83d" * (MAX_BODY_BYTES // 6 - 100)), {}
