import sys

from mcp import Client, StdioServerParameters

from mitmproxy_mnemonic.cli.mcp_server import PAGE, build


async def test_a_client_reads_only_the_conversation_that_was_named(store, folder):
    ours, theirs = store("hello", "the port is 4411").conversation, store("hi", "the port is 9922").conversation
    args = ["-m", "mitmproxy_mnemonic.cli", "mcp", ours[:8], "--data", str(folder.root)]
    async with Client(StdioServerParameters(command=sys.executable, args=args)) as client:
        tools = (await client.list_tools()).tools
        assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {"search": True, "fetch": True}
        (hit,) = (await client.call_tool("search", {"query": "port"})).structured_content["result"]
        page = await client.call_tool("fetch", {key: hit[key] for key in ("conversation", "branch", "id")})
        assert page.structured_content["text"] == "the port is 4411"
        for guess in (theirs, ""):
            assert "9922" not in str(await client.call_tool("fetch", {"conversation": guess, "branch": 1, "id": 2}))


async def test_a_hit_in_an_earlier_branch_can_be_fetched(store, folder):
    store("hello", "no idea", conversation=store("hello", "the port is 4411").conversation)
    async with Client(build(folder, None)) as client:
        (hit,) = (await client.call_tool("search", {"query": "port"})).structured_content["result"]
        page = await client.call_tool("fetch", {key: hit[key] for key in ("conversation", "branch", "id")})
        assert page.structured_content["text"] == "the port is 4411"
        assert (await client.call_tool("fetch", {"conversation": hit["conversation"], "id": hit["id"]})).is_error


async def test_pages_join_up_to_the_message(store, folder):
    text = "é😀 line\r\n" * PAGE
    where = {"conversation": store(text).conversation, "branch": 1, "id": 1}
    async with Client(build(folder, None)) as client:
        joined, offset = "", 0
        while offset is not None:
            page = (await client.call_tool("fetch", where | {"offset": offset})).structured_content
            joined, offset = joined + page["text"], page["next_offset"]
        assert joined == text
        missing = await client.call_tool("fetch", where | {"id": 2})
        assert missing.is_error
        assert "no message 2" in missing.content[0].text


def test_the_reach_must_be_stated(mnemonic):
    assert "--all" in mnemonic("mcp", status=2)


def test_without_the_sdk_the_extra_is_named(mnemonic, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    assert "mitmproxy-mnemonic[mcp]" in mnemonic("mcp", "--all", status=1)
