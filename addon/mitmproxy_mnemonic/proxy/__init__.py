"""The mitmproxy side: hooks, options, the relay and the content view."""
