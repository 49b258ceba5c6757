"""The runs for load, growth and bad input, at a small size."""

from . import growth, inputs, load


def test_sixteen_conversations_at_once_stay_apart(tmp_path):
    result = load.run(tmp_path, 0, turns=5)
    assert result["conversations"] == 16
    assert (result["errors"], result["prompts with another's text"], result["lost"]) == ([], [], [])


def test_a_long_history_that_arrives_at_once_is_served_and_searched(tmp_path):
    result = growth.jump_to(tmp_path, 300)
    assert result["found"] and not result["refused by the server"]


def test_each_limit_is_refused_within_bounded_memory(tmp_path):
    results = inputs.run(tmp_path, large=False)
    assert [result["status"] for result in results.values()] == [413, 400, 413, 413, 413, 400, 400, 400, 413]
    peaks = [result["peak MB"] for result in results.values()]
    assert max(peaks) < peaks[0] + 200
