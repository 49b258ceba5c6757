"""Long-term memory for local coding agents, as a mitmproxy addon."""
