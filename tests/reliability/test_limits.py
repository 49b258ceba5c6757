"""The runs for load, growth and bad input, at a small size."""

import pytest

from mitmproxy_mnemonic.wire.limits import MAX_UNANSWERED, check_unanswered
from mitmproxy_mnemonic.wire.model import Message, Refusal

from . import growth, inputs, load


@pytest.mark.parametrize("before", [0, 1, MAX_UNANSWERED - 1, MAX_UNANSWERED, 3 * MAX_UNANSWERED])
@pytest.mark.parametrize("after", [0, 1])
def test_the_limit_on_unanswered_messages_is_exact_anywhere(before, after):
    def history(run):
        replies = [Message("assistant", ("Yes.",))]
        return replies * before + [Message("user", ("Go.",))] * run + replies * after

    check_unanswered(history(MAX_UNANSWERED))
    with pytest.raises(Refusal, match="without a reply"):
        check_unanswered(history(MAX_UNANSWERED + 1))


def test_sixteen_conversations_at_once_stay_apart(tmp_path):
    result = load.run(tmp_path, 0, turns=4)
    assert result["conversations"] == 16
    assert (result["errors"], result["prompts with another's text"], result["lost"]) == ([], [], [])


def test_a_long_history_that_arrives_at_once_is_served_and_searched(tmp_path):
    result = growth.jump_to(tmp_path, 150, indexed=False)
    assert result["found"] and not result["refused by the server"]


def test_each_limit_is_refused_within_bounded_memory(tmp_path):
    results = inputs.run(tmp_path, large=False)
    assert [result["status"] for result in results.values()] == [413, 400, 413, 413, 413, 413, 400, 400, 400, 413]
    peaks = [result["peak MB"] for result in results.values()]
    assert max(peaks) < peaks[0] + 200
