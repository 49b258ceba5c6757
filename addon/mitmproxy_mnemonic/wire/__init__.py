"""The three APIs, to and from one message model."""
