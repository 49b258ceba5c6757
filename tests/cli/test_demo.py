import re


def test_the_fact_leaves_the_window_and_comes_back(mnemonic, folder):
    printed = mnemonic("demo")
    key = re.search(r"key, (\w+)", printed)[1]
    assert re.search(rf"scripted.*in view.*gone.*in view.*It is {key}", printed, re.DOTALL)
    assert not folder.root.exists()


def test_the_demo_fails_when_the_fact_stays_away(mnemonic):
    assert "did not come back" in mnemonic("demo", "--set", "mnemonic_auto_recall=false", status=1)
