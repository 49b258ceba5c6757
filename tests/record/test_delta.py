import json

from hypothesis import given, settings
from hypothesis import strategies as st

from mitmproxy_mnemonic.record import delta

BODIES = st.lists(st.sampled_from([b"},", b"}", b",", b"a", b"b", b"\xff", b'{"x":1},']), max_size=30).map(b"".join)


def against(body, earlier):
    return delta.difference(delta.split(body), delta.split(body), delta.split(earlier))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(BODIES, BODIES)
def test_a_delta_gives_back_the_very_same_bytes(body, earlier):
    assert delta.join(delta.apply(against(body, earlier), delta.split(earlier))) == body


def test_a_rewritten_early_message_costs_only_itself():
    history = [{"role": "user", "content": f"message {number % 900}"} for number in range(1000)]
    earlier = json.dumps({"messages": history}).encode()
    history[3] = {"role": "user", "content": "rewritten"}
    parts = against(json.dumps({"messages": [*history, {"role": "user", "content": "new"}]}).encode(), earlier)
    assert len(parts) <= 6
    assert sum(len(part) for part in parts if isinstance(part, bytes)) < 200
