"""Draws the medians of a whole `ask` as an SVG with two logarithmic axes."""

import math

COLOURS = {"repomaster": "#0b6bcb", "aichat": "#c2570c", "llm": "#7a3eb1", "floor": "#777777"}
LABELS = {"floor": "import click, zmq"}


def draw(medians):
    """`medians` is {contender: {messages: milliseconds}}."""
    sizes = sorted({size for points in medians.values() for size in points})
    values = [value for points in medians.values() for value in points.values()]
    low, high = math.floor(math.log10(min(values))), math.ceil(math.log10(max(values)))

    def x(size):
        return 80 + 440 * math.log(size / sizes[0]) / math.log(sizes[-1] / sizes[0])

    def y(value):
        return 290 - 245 * (math.log10(value) - low) / (high - low)

    def text(left, top, words, anchor="middle", colour="#222222"):
        return f'<text x="{left:.0f}" y="{top:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    parts = ['<rect width="720" height="340" fill="white"/>']
    parts.append(
        text(20, 24, "One whole command against an instant model (median; lower is better)", "start")
    )
    for value in (10**power for power in range(low, high + 1)):
        parts.append(f'<path d="M80 {y(value):.0f}H520" stroke="#dddddd"/>')
        parts.append(text(72, y(value) + 4, f"{value:,} ms" if value < 1000 else f"{value // 1000} s", "end"))
    parts += [text(x(size), 310, f"{size:,}") for size in sizes]
    parts.append(text(300, 330, "messages in the history"))
    label_at = 0
    for name, points in sorted(medians.items(), key=lambda item: -item[1][max(item[1])]):
        colour, last = COLOURS[name], points[max(points)]
        line = " L".join(f"{x(size):.0f},{y(value):.0f}" for size, value in sorted(points.items()))
        parts.append(f'<path d="M{line}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        parts += [
            f'<circle cx="{x(s):.0f}" cy="{y(v):.0f}" r="3" fill="{colour}"/>' for s, v in points.items()
        ]
        label_at = max(y(last) + 2, label_at + 15)
        parts.append(text(530, label_at, f"{LABELS.get(name, name)}: {last:,.0f} ms", "start", colour))
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 340" font-family="sans-serif" font-size="13">'
    return "\n".join([head, *parts, "</svg>\n"])
