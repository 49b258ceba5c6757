"""Buried facts and requests for them, run directly against `Memory`: `python -m tests.bench.facts`.

The cases are model-written and model-labelled. Every third case of each kind is held out: do not tune on those.
"""
