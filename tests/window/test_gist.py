from random import Random

import pytest

from mitmproxy_mnemonic.window.gist import gist, is_error, outcome
from mitmproxy_mnemonic.wire.actions import Action
from tests.memory.talk import log


def read(path):
    return Action("read", "read", path, path, path)


def test_a_log_gives_its_errors_and_then_its_rare_lines():
    text = log("build id BLD-77", "\x1b[31mERROR\x1b[0m disk full")
    assert gist(text, None, 200) == "ERROR disk full | build id BLD-77"


def test_both_ends_of_a_huge_log_are_looked_at():
    assert (
        gist(f"lease number 7\n{log(rows=150_000)}\nshard checksum 9", None, 99) == "lease number 7 | shard checksum 9"
    )


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.py", "1: def _b():\n2: class C:\n3:     def d(self):\n4: x = 1", "class C: | def _b(): | def d(self):"),
        ("a.ts", "import x from 'y';\nexport const a = 1;\nfunction b() {", "export const a = 1; | function b() {"),
        ("a.go", "     1\tfunc (s *S) Run() {\n     2\ttype S struct {", "func (s *S) Run() { | type S struct {"),
        ("a.rs", "use x;\npub(crate) fn run() {\n    let a = 1;", "pub(crate) fn run() {"),
        (
            "A.java",
            "public class A {\n  public int size() {\n    return f(1);",
            "public class A { | public int size() {",
        ),
        ("a.c", "#include <x.h>\nint main(int argc)\n{\n  f(1);", "int main(int argc)"),
        ("a.md", "## Use\ntext\n# Title", "# Title | ## Use"),
    ],
)
def test_a_source_file_gives_its_main_definitions_first(path, text, expected):
    assert gist(text, read(path), 200) == expected


@pytest.mark.parametrize("seed", range(30))
def test_a_gist_is_one_short_line_of_the_output_s_own_text(seed):
    random = Random(seed)
    pieces = ["\n", "\r", " ", "\u2028", "def f():", "ERROR ", "word", "中文", "x" * 200, "12: "]
    text, limit = "".join(random.choices(pieces, k=random.randrange(200))), random.randrange(150)
    line = gist(text, random.choice([None, read("a.py")]), limit)
    assert len(line) <= limit
    assert len(line.splitlines()) <= 1
    assert all(piece.removesuffix("…") in text for piece in line.split(" | "))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("all good", ""),
        ('print("Exit code: 3")\nassert "4 passed" in out', ""),
        ("Wall time: 1s\nProcess exited with code 2\nOutput:\nx", "Process exited with code 2"),
        ("Command: ls\nOutput: a\nExit Code: 0", "Exit Code: 0"),
        ("...\n==== 2 failed, 38 passed in 1.20s ====", "2 failed, 38 passed in 1.20s"),
        (
            "a\n[Showing lines 1-1345 of 3826 (50.0KB limit). Use offset=1346 to continue.]",
            "Showing lines 1-1345 of 3826",
        ),
        ("1: a\n\n(End of file - total 1 lines)", "End of file - total 1 lines"),
        (f"{log()}…812 chars truncated…{log()}", "812 chars truncated"),
    ],
    ids=range(8),
)
def test_an_outcome_is_only_what_the_output_states(text, expected):
    assert outcome(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "Traceback (most recent call last):\n  File \"a.py\", line 1\nKeyError: 'DSN'",
        "bash: frob: command not found",
        "src/a.ts(3,8): error TS1259: Module has no default export.",
        "a.c:3:1: error: expected declaration",
        "<tool_use_error>String to replace not found.</tool_use_error>",
        "Exit code 1",
        "1 failed, 3 passed in 1s",
    ],
)
def test_a_failure_is_an_error(text):
    assert is_error(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        'try:\n    run()\nexcept ValueError:\n    log("ERROR: failed")',
        "1: ERROR = 3\n2: KeyError: a doc line",
        "ERROR = 40\nFATAL = 50",
        'console.error("Error: no such thing");',
        "ERROR retrying\nProcess exited with code 0",
        "test result: ok. 4 passed; 0 failed",
    ],
)
def test_code_that_mentions_errors_and_a_run_that_recovered_are_not(text):
    assert not is_error(text)
