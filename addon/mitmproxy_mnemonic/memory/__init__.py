"""The archive, its index, and recall."""
