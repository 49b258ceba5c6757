"""The script that `mnemonic serve` gives to mitmproxy, for installs that have no checkout."""

from mitmproxy_mnemonic.proxy.addon import Mnemonic

addons = [Mnemonic()]
