"""Long-term memory for local coding agents, as a mitmproxy addon."""

__version__ = "0.1.0"
