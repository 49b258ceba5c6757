"""The `mnemonic` command. A subcommand's module is imported only when it runs, which keeps `--help` quick."""

from importlib import import_module

import click

from .. import __version__

COMMANDS = {  # name: the module and the command in it, and its line in the help
    "serve": ("serve:serve", "Start the proxy, and llama-server too if given a model."),
    "run": ("run:run", "Start a coding agent that is pointed at the proxy."),
    "check": ("check:check", "Test the set-up, and say how to fix what fails."),
    "demo": ("demo:demo", "Watch a fact leave the window and come back. Needs no model."),
    "list": ("browse:list_conversations", "List the archived conversations."),
    "search": ("search:search", "Search the archive."),
    "show": ("browse:show", "Read a conversation, or one message of it."),
    "export": ("browse:export", "Write out all of a conversation, exactly."),
    "stats": ("upkeep:stats", "Show what is stored, and how much room it takes."),
    "forget": ("upkeep:forget", "Erase conversations from the archive, index and saved state."),
    "reindex": ("upkeep:reindex", "Rebuild the search index from the archive."),
    "replay": ("replay:replay", "Run recorded flows through the addon, and show what changed."),
    "mcp": ("mcp:mcp", "Serve read-only search to an MCP client over stdio."),
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, name = COMMANDS[cmd_name][0].split(":")
        command: click.Command = getattr(import_module(f".{module}", __package__), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="mnemonic %(version)s")
def main() -> None:
    """Long-term memory for local coding agents."""
