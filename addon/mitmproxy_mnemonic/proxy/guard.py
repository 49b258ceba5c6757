"""Who may use the proxy, and keeping their keys out of flows."""

import hmac
import ipaddress
import re
from urllib.parse import urlsplit

from mitmproxy import http

from ..wire.model import Refusal

CREDENTIAL = re.compile(r"(?:auth|authorization|api[-_]?key|subscription-key|token|secret|password|cookie)$")
KEY_PARAMETERS = ("key", "api_key", "api-key", "apikey", "access_token")


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def take_credentials(request: http.Request) -> dict[str, str]:
    """Removes them, so that no flow file, log or page can hold them."""
    names = list(filter(CREDENTIAL.search, map(str.lower, request.headers)))
    taken = {name: request.headers.pop(name) for name in names}
    if "?" in request.path:
        for name in KEY_PARAMETERS:
            if name in request.query:
                del request.query[name]
    return taken


class KeyCatcher:
    """An addon of its own, which stays when the script fails to reload and no other hook of ours runs."""

    name = "mnemonic-keys"

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if flow.live and not flow.is_replay:
            take_credentials(flow.request)


def check_access(flow: http.HTTPFlow, credentials: dict[str, str], key: str) -> None:
    """Programs on this machine need no key. Other machines do, and so do web pages other than the server's own."""
    offered = (credentials.get("authorization", "").partition(" ")[2], credentials.get("x-api-key", ""))
    if key and any(hmac.compare_digest(_bytes(key), _bytes(value.strip())) for value in offered):
        return
    if not is_loopback(flow.client_conn.peername[0]):
        if key:
            raise Refusal(401, "Send mnemonic_key as the API key.", "authentication_error")
        raise _forbidden("Other machines are refused. To allow them, start Mnemonic with mnemonic_key set.")
    headers, host = flow.request.headers, flow.request.host_header or ""
    if not is_loopback(name := _host_name(host)) and name != "0.0.0.0":
        raise _forbidden("This is not a forward proxy. Call it as 127.0.0.1 or localhost, or send mnemonic_key.")
    is_link = flow.request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    is_foreign = headers.get("sec-fetch-site", "none") not in ("none", "same-origin") and not is_link
    if is_foreign or headers.get("origin", f"http://{host}") != f"http://{host}":
        raise _forbidden("Requests from other web pages are refused.")


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _forbidden(message: str) -> Refusal:
    return Refusal(403, message, "permission_error")
