"""The model server: discovery, token counting, warm-ups and saved state."""
