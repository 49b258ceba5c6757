import pytest

from tests.rig import free_port


@pytest.fixture
def check(mnemonic):
    def check(url=None, upstream=None, status=1):
        nowhere = f"http://127.0.0.1:{free_port()}"
        lines = mnemonic("check", "--json", "--url", url or nowhere, "--upstream", upstream or nowhere, status=status)
        assert all(line["fix"] for line in lines if line["status"] != "ok")
        return {line["subject"]: " ".join(line.values()) for line in lines}

    return check


def test_with_nothing_running_each_failure_has_a_fix(check, folder):
    lines = check()
    assert "FAIL Nothing answers" in lines["proxy"]
    assert "FAIL" in lines["server"]
    assert not folder.root.exists()


def test_a_server_in_the_proxys_place_and_a_small_window_are_found(check, start_stage):
    small = start_stage(window=4096)
    lines = check(small.url, small.url)
    assert "is not Mnemonic" in lines["proxy"]
    assert "FAIL" in lines["server"]
    assert "4,096" in lines["server"]


def test_an_open_or_damaged_archive_fails(check, folder):
    folder.root.mkdir()
    folder.archive.write_bytes(b"not a database" * 100)
    folder.root.chmod(0o755)
    folder.archive.chmod(0o644)
    assert "chmod" in check()["data"]
    folder.archive.chmod(0o600)
    assert "not a database" in check()["data"]


def test_the_proxys_own_server_is_tested_with_its_key(check, folder, start_server, start_proxy, monkeypatch):
    server = start_server(None, "--api-key", "hush")
    proxy = start_proxy(server, data=folder.root)
    assert "MNEMONIC_KEY" in check(proxy.url)["server"]
    monkeypatch.setenv("MNEMONIC_KEY", "hush")
    lines = check(proxy.url, status=0)
    assert "32,768" in lines["server"]
    assert "--slot-save-path" in lines["state"]
    assert "0 conversations" in lines["data"]
    server.stop()
    assert "FAIL" in check(proxy.url)["server"]
