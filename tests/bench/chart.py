"""Draws a conversation's history against the prompts that the model was given."""

import math
from html import escape
from itertools import accumulate

WIDTH, HEIGHT = 760, 340
LEFT, RIGHT, TOP, BOTTOM = 56, 620, 44, 296
GREY, ORANGE, BLUE = "#57606a", "#bc4c00", "#0969da"


def draw(name, steps, window):
    """Returns SVG text."""
    history = list(accumulate(step.new_tokens for step in steps))
    prompts = [step.prompts[-1].prompt if step.prompts else 0 for step in steps]
    highest = max(history[-1], window)

    def x(index):
        return round(LEFT + (RIGHT - LEFT) * index / max(1, len(steps) - 1), 1)

    def y(tokens):
        return round(BOTTOM - (BOTTOM - TOP) * tokens / highest, 1)

    def line(values, colour, style='stroke-width="2"'):
        points = " ".join(f"{x(index)},{y(value)}" for index, value in values)
        return f'<polyline points="{points}" fill="none" stroke="{colour}" {style}/>'

    def level(tokens, *style):
        return line([(0, tokens), (len(steps) - 1, tokens)], *style)

    parts = [_text(LEFT, 24, f"Tokens at each request of {name}", "#1f2328")]
    for tokens in _ticks(highest):
        parts += [level(tokens, "#eaeef2", ""), _text(LEFT - 8, y(tokens) + 4, f"{tokens / 1000:g}K", anchor="end")]
    parts += [_text(x(n - 1), BOTTOM + 18, n, anchor="middle") for n in _ticks(len(steps))[1:]]
    parts += [
        _text((LEFT + RIGHT) / 2, BOTTOM + 36, "request", anchor="middle"),
        level(window, GREY, 'stroke-dasharray="5 4"'),
        line(enumerate(history), ORANGE),
        line(enumerate(prompts), BLUE),
        _text(RIGHT + 8, y(history[-1]) + 4, "agent's history", ORANGE),
        _text(RIGHT + 8, y(window), "model's window"),
        _text(RIGHT + 8, max(y(prompts[-1]) + 4, y(window) + 15), "model's prompt", BLUE),
    ]
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" style="font: 13px sans-serif">'
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *parts, "</svg>\n"])


def _text(x, y, words, colour=GREY, anchor="start"):
    return f'<text x="{x}" y="{y}" fill="{colour}" text-anchor="{anchor}">{escape(str(words))}</text>'


def _ticks(highest):
    unit = 10 ** max(0, math.floor(math.log10(highest / 6)))
    return range(0, highest + 1, next(unit * n for n in (1, 2, 5, 10) if highest / (unit * n) <= 6))
