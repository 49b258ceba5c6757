"""`mnemonic replay`, run in this process so that a test can change the code under it."""

from click.testing import CliRunner

from mitmproxy_mnemonic.cli.main import main


def replay(*arguments):
    return CliRunner().invoke(main, ["replay", *map(str, arguments)], catch_exceptions=False)


def assert_replays(path, requests=None):
    result = replay(path)
    assert result.exit_code == 0, result.output
    assert requests is None or f": {requests} requests, no difference" in result.output
