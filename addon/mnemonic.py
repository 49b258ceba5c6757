"""Mnemonic: long-term memory for local coding agents. Run it as `mitmdump -s addon/mnemonic.py`."""

from mitmproxy_mnemonic.proxy.addon import Mnemonic

addons = [Mnemonic()]
