"""One agent request from start to end, and the idle work after it."""
