"""Turns mitmproxy's listeners, an open forward proxy by default, into reverse proxies for the relay."""

import logging
from dataclasses import dataclass
from urllib.parse import urlsplit

from mitmproxy import ctx
from mitmproxy.exceptions import OptionsError
from mitmproxy.net.server_spec import parse as parse_server
from mitmproxy.proxy.mode_specs import ProxyMode, RegularMode, ReverseMode

from ..wire.limits import MAX_BODY_BYTES
from .guard import is_loopback

LOOPBACK = "127.0.0.1"
PORT_HINT = (
    "If llama-server holds that port, restart it with `--port 8090`, and Mnemonic takes its place. Or leave it, and "
    "start Mnemonic with `-p 8088 --set mnemonic_upstream=http://127.0.0.1:8080`."
)
NOISY_LOGGERS = ("mitmproxy.proxy.server", "mitmproxy.proxy.mode_servers")
BETTER_DEFAULTS = {
    "connection_strategy": "lazy",
    "tcp_timeout": 24 * 3600,  # a reply that is not streamed is silent until it is whole
    "body_size_limit": str(MAX_BODY_BYTES),
    "flow_detail": 0,  # we print our own line
    "rawtcp": False,
    "onboarding": False,
}


@dataclass(frozen=True)
class Listening:
    """What the user asked mitmproxy for."""

    addresses: tuple[tuple[str, int], ...]
    reverse_target: str

    @classmethod
    def asked(cls) -> "Listening":
        addresses, target = [], ""
        for mode in map(ProxyMode.parse, ctx.options.mode):
            if isinstance(mode, ReverseMode) and mode.scheme in ("http", "https"):
                target = f"{mode.scheme}://{netloc(*mode.address)}"
            elif not isinstance(mode, RegularMode):
                raise OptionsError(f"Mnemonic is a reverse proxy and cannot run in the mode {mode.full_spec}.")
            port = mode.listen_port(ctx.options.listen_port)
            addresses.append((mode.listen_host(ctx.options.listen_host) or LOOPBACK, port or 0))
        return cls(tuple(addresses), target)

    def urls(self) -> list[str]:
        return [
            f"http://{netloc(LOOPBACK if host in ('0.0.0.0', '::') else host, port)}" for host, port in self.addresses
        ]

    def modes(self, relay_port: int) -> list[str]:
        return [f"reverse:http://{LOOPBACK}:{relay_port}@{host}:{port}" for host, port in self.addresses]

    def check_upstream(self, upstream: str) -> None:
        _, (host, port) = parse_server("{0.scheme}://{0.netloc}".format(urlsplit(upstream)), "http")
        if is_loopback(host) and any(port == own for _, own in self.addresses):
            raise OptionsError(f"mnemonic_upstream ({upstream}) is this proxy's own address. Give the model server's.")


def netloc(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def improve_defaults() -> None:
    options = ctx.options
    unset = {
        name: value for name, value in BETTER_DEFAULTS.items() if name in options and not options.has_changed(name)
    }
    options.update(**unset, keep_host_header=True)
    logging.getLogger("mitmproxy.addons.proxyserver").addFilter(_explain_taken_port)
    check = ctx.master.addons.get("errorcheck")  # it may have failed already, before the script was loaded
    if check and any(map(_is_taken_port, check.logger.has_errored)):
        logging.getLogger(__name__).error(PORT_HINT)
    if "termlog_verbosity" not in options or options.termlog_verbosity != "debug":
        for name in NOISY_LOGGERS:
            logging.getLogger(name).setLevel(logging.WARNING)


def _explain_taken_port(record: logging.LogRecord) -> bool:
    """mitmproxy exits before `running` if it cannot listen, so its own message has to carry the hint."""
    if _is_taken_port(record):
        record.msg, record.args = f"{record.getMessage().splitlines()[0]}\n{PORT_HINT}", ()
    return True


def _is_taken_port(record: logging.LogRecord) -> bool:
    return "address already in use" in record.getMessage().lower()
