import json
import re
from random import Random

import pytest

from .talk import Talk, log, next_page, page_text, rough_count


@pytest.fixture
def recall(talk, memory):
    async def ask(budget=800, **arguments):
        return await memory.answer(talk.scope(), json.dumps(arguments), budget)

    return ask


@pytest.mark.parametrize(
    ("line", "query"),
    [
        ("build_id=K7Q", "build ID"),
        ("buildId: K7Q", "--build-id"),
        ("Build ID K7Q", "buildId"),
        ("BUILD_ID K7Q", "buildid"),
        ("buildid K7Q", "build id"),
        ("certificate K7Q expires soon", "expiring certificates"),
        ("Zürich café K7Q", "ZURICH CAFE"),
        ("本次订单编号为K7Q，请保存", "订单编号"),
        ("税K7Q", "税"),
        ("warehouse K7Q", "warehuose"),
        ("fingerprint K7Q", "fingerprnt"),
        ("\x1b[1;31mart\x1b[0mifact K7Q", "artifact"),
        ("sha256:9f3c2ab7d1e04455aa0b K7Q", "9f3c2ab"),
        ("sha256:9f3c2ab7d1e04455aa0b K7Q", "D1E04455"),
        ("from 10.2.33.199 K7Q", "33.199"),
        ("wrote /srv/app/out/final.bin K7Q", "out/final.bin"),
        ("a <=> b K7Q", "<=>"),
        ('he said "x" OR (y K7Q', 'said "x" OR (y'),
        ("live at https://K7Q.example.org", "site address"),
    ],
)
async def test_a_query_meets_the_text_however_it_is_written(talk, recall, line, query):
    talk.run("Go.", "./job", log(line))
    assert "K7Q" in await recall(query=query)


@pytest.mark.parametrize(
    ("output", "query", "needed"),
    [
        (log("Your phrase follows:", "  two words"), "phrase", ["two words"]),
        ("POD   STATE   NODE\n" + "web   Up   n1\n" * 400 + "billing   Up   n2", "billing", ["POD   STATE   NODE"]),
        ("| pod | node |\n|---|---|\n" + "| web | n1 |\n" * 9 + "| billing | n2 |", "billing", ["| pod | node |"]),
        (
            "top:\n  db:\n" + "    a: 1\n" * 9 + "    pool:\n" + "      b: 2\n" * 9 + "      size: 7",
            "size",
            ["db:", "pool:"],
        ),
        ("items:\n  - name: one\n    x: 1\n  - name: two\n" + "    y: 1\n" * 9 + "    size: 7", "size", ["name: two"]),
        ("<a>\n  <pool>\n" + "    <x>1</x>\n" * 9 + "    <size>7</size>\n  </pool>\n</a>", "size", ["<pool>"]),
        ("[cache]\n" + "a = 1\n" * 9 + "size = 7", "size", ["[cache]"]),
        (json.dumps({"db": {f"k{n}": n for n in range(900)} | {"size": 7}}), "size", ['"db": {', '"size": 7']),
        (
            '  File "pay.py", line 1\n    a()\n' + '  File "b.py", line 2\n    b()\n' * 20 + "Boom: 7",
            "pay.py",
            ["Boom: 7"],
        ),
    ],
    ids=["next line", "table", "markdown", "yaml", "list item", "xml", "section", "blob", "traceback"],
)
async def test_a_match_brings_the_context_that_makes_it_an_answer(talk, recall, output, query, needed):
    talk.run("Go.", "./job", output)
    result = await recall(query=query, budget=400)
    assert [part for part in needed if part not in result] == []


async def test_an_output_is_found_by_its_command_or_its_request(talk, recall):
    talk.run("Prepare the sandbox.", "python bootstrap.py", log("lease K7Q granted"))
    talk.run("Other work.", "make", log("nothing special"))
    assert "K7Q" in await recall(query="bootstrap.py")
    assert "K7Q" in await recall(query="sandbox")


async def test_words_and_call_arguments_are_searched_and_labelled(talk, recall):
    talk.user("The bucket is alpha1.")
    talk.say("I picked the codec beta2.")
    talk.call("write", "ok", path="salt.py", content='PEPPER = "gamma3"')
    assert "[id 1, turn 1, the user said]\n> The bucket is alpha1." in await recall(query="bucket")
    assert "[id 2, turn 1, you said]\n> I picked the codec beta2." in await recall(query="codec")
    assert '> PEPPER = "gamma3"' in await recall(query="pepper")


async def test_a_result_counts_all_matching_lines_though_it_shows_few(talk, recall):
    talk.run("Go.", "./job", log(rows=3000))
    result = await recall(query="copying unit")
    assert result.startswith("1000 lines match in all.")
    assert result.count("copying") < 100


async def test_a_path_gives_the_reads_and_changes_of_that_file_in_order(talk, recall):
    talk.user("Go.")
    talk.call("read", "first text", path="/src/app/conf.py")
    talk.call("read", "unrelated", path="/src/app/myconf.py")
    talk.call("edit", "ok", path="/src/app/conf.py", old="first", new="second")
    talk.call("read", "second text", path="/src/app/conf.py")
    history = (await recall(query="conf.py")).partition("match")[0]
    assert history.startswith("3 reads and changes of conf.py")
    assert re.findall(r"\[id (\d+)", history) == ["3", "6", "9"]


async def test_query_and_id_together_search_inside_that_item(talk, recall):
    first = talk.run("Go.", "./a", log("token one1"))
    talk.run("Go.", "./b", log("token two2"))
    result = await recall(query="token", id=first.id)
    assert "one1" in result
    assert "two2" not in result
    assert "two2" in await recall(query="token", id="none")


@pytest.mark.parametrize("id", [3, 3.0, "3", "#3", " id 3 ", "[3]", "3:0", [3]])
async def test_an_id_may_be_written_loosely(talk, recall, id):
    talk.run("Go.", "./job", "the output")
    assert page_text(await recall(id=id)) == "the output"


@pytest.mark.parametrize(("id", "expected"), [("2-4", "234"), ("turn 2", "5678"), ("1, 7", "17"), ("7-99", "78")])
async def test_several_entries_can_be_fetched_at_once(talk, recall, id, expected):
    talk.run("Go.", "./a", log())
    talk.run("Again.", "./b", log())
    assert "".join(re.findall(r"^\[id (\d+)", await recall(id=id), re.MULTILINE)) == expected


@pytest.mark.parametrize("seed", range(12))
async def test_pages_fit_and_join_up_to_the_original(talk, recall, seed):
    random = Random(seed)
    pieces = ["\n", "\r\n", " ", "word", "12345", "中文", "\x00", "\x1b[31m", "[End]", '[More: id="3:1"]', "x" * 300]
    text = "".join(random.choices(pieces, k=random.randrange(600)))
    pages, id = [], talk.run("Go.", "./job", text).id
    while id:
        budget = random.randrange(80, 500)
        result = await recall(id=id, budget=budget)
        assert rough_count(result) <= budget
        pages.append(page_text(result))
        id = next_page(result)
    assert "".join(pages) == text


async def test_other_documents_are_fetched_by_name(talk, memory):
    scope = talk.scope(**{"tool:Bash": "word " * 300})
    first = await memory.answer(scope, '{"id": "tool:Bash"}', 200)
    second = await memory.answer(scope, json.dumps({"id": next_page(first)}), 400)
    assert page_text(first) + page_text(second) == "word " * 300


@pytest.mark.parametrize("budget", [0, 5, 30, 90, 400])
async def test_any_arguments_get_an_answer_within_the_budget(talk, memory, budget):
    talk.run("Go.", "./job", log("needle here"))
    odd = [
        "",
        "{",
        "null",
        "[]",
        "{}",
        '{"id": {}}',
        '{"id": -1}',
        '{"id": "3:99999999"}',
        '{"id": "9e999"}',
        "[" * 9999,
    ]
    odd += ['{"query": "\\ud800"}', '{"query": "the"}', '{"query": ["unit"]}', '{"id": "turn 0"}', '{"id": "1-4"}']
    odd += [json.dumps({"query": "unit " * 9999}), json.dumps({"id": "9" * 9999}), '{"id": 1e400}', '{"query": " "}']
    for arguments in odd:
        result = await memory.answer(talk.scope(), arguments, budget)
        assert rough_count(result) <= budget
        assert result or budget < 5


@pytest.mark.parametrize(
    "arguments", ["needle", '"needle"', '{"pattern": "needle"}', '{"query": "needle", "id": null}']
)
async def test_a_query_in_the_wrong_shape_is_still_understood(talk, memory, arguments):
    talk.run("Go.", "./job", log("needle K7Q"))
    assert "K7Q" in await memory.answer(talk.scope(), arguments, 300)


async def test_no_match_no_room_and_no_such_id_are_told_apart(talk, recall):
    talk.run("Go.", "./job", log("needle " + "very long " * 30))
    assert (await recall(query="zeppelin")).startswith("No match. Try")
    assert "no room" in await recall(query="needle", budget=40)
    assert "Ids go from 1 to 4" in await recall(id="77")


async def test_only_what_is_in_scope_is_reached(talk, memory, recall):
    Talk(talk.archive).run("Go.", "./other", log("secret FOREIGN1"))
    talk.run("Go.", "./job", log("secret KEPT1"))
    talk.run("Go.", "./job", log("secret UNDONE1"))
    assert "UNDONE1" in await recall(query="secret")
    del talk.entries[4:]
    talk.run("Go.", "./job", log("secret REDONE1"))
    assert re.findall(r"secret (\w+)", await recall(query="secret")) == ["KEPT1", "REDONE1"]
