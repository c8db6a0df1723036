"""CPU for a new user against the number of users, as SVG."""

from math import ceil, log

LEFT, TOP, WIDTH, HEIGHT, MARGIN = 60, 20, 480, 260, 40
COLOURS = ("#59636e", "#0f766e")


def plot(lines):
    """`lines` gives each load's milliseconds, by the number of users."""
    sizes = sorted({size for line in lines.values() for size in line})
    step = 5 * ceil(max(ms for line in lines.values() for ms in line.values()) / 20)
    bottom = TOP + HEIGHT

    def x(size):
        share = log(size / sizes[0]) / log(sizes[-1] / sizes[0]) if len(sizes) > 1 else 0.5
        return round(LEFT + MARGIN + (WIDTH - 2 * MARGIN) * share)

    def y(ms):
        return round(bottom - HEIGHT * ms / (5 * step))

    def text(across, down, words, anchor="middle", colour="#000"):
        return f'<text x="{across}" y="{down}" text-anchor="{anchor}" fill="{colour}">{words}</text>'

    shapes = [
        "<style>text { font-family: sans-serif }</style>",
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for ms in range(0, 5 * step + 1, step):
        shapes.append(f'<path d="M{LEFT} {y(ms)}h{WIDTH}" stroke="#dde1e6"/>')
        shapes.append(text(LEFT - 8, y(ms) + 4, ms, "end"))
    shapes += [text(x(size), bottom + 18, f"{size:,}") for size in sizes]
    for (name, line), colour in zip(lines.items(), COLOURS, strict=True):
        points = " ".join(f"{x(size)},{y(ms)}" for size, ms in line.items())
        shapes.append(f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2"/>')
        shapes += [
            f'<circle cx="{x(size)}" cy="{y(ms)}" r="4" fill="{colour}"/>' for size, ms in line.items()
        ]
        shapes.append(text(x(sizes[-1]), y(line[sizes[-1]]) - 12, name, "end", colour))
    shapes.append(text(LEFT + WIDTH // 2, bottom + 40, "Users (logarithmic)"))
    label = text(-TOP - HEIGHT // 2, 18, "CPU for a new user, encoder aside (ms)")
    shapes.append(f'<g transform="rotate(-90)">{label}</g>')
    opening = '<svg xmlns="http://www.w3.org/2000/svg" width="560" height="332" font-size="13">'
    return "\n".join([opening, *shapes, "</svg>\n"])
