"""Recall against latency, as SVG."""

LEFT, TOP, WIDTH, HEIGHT = 60, 20, 480, 260
LOWEST, HIGHEST = 40, 90


def plot(points):
    """`points` gives each system's milliseconds and recall@10."""
    step = 10 * (1 + int(max(ms for ms, _ in points.values()) // 45))
    right, bottom = LEFT + WIDTH, TOP + HEIGHT

    def x(ms):
        return round(LEFT + WIDTH * ms / (6 * step))

    def y(recall):
        return round(bottom - HEIGHT * (recall - LOWEST) / (HIGHEST - LOWEST))

    def text(across, down, words, anchor="middle"):
        return f'<text x="{across}" y="{down}" text-anchor="{anchor}">{words}</text>'

    shapes = [
        "<style>text { font-family: sans-serif }</style>",
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    for recall in range(LOWEST, HIGHEST + 1, 10):
        shapes.append(f'<path d="M{LEFT} {y(recall)}H{right}" stroke="#dde1e6"/>')
        shapes.append(text(LEFT - 8, y(recall) + 4, recall, "end"))
    shapes += [text(x(ms), bottom + 18, ms) for ms in range(0, 6 * step + 1, step)]
    for name, (ms, recall) in points.items():
        colour = "#0f766e" if name == "mnemolog" else "#59636e"
        shapes.append(f'<circle cx="{x(ms)}" cy="{y(recall)}" r="6" fill="{colour}"/>')
        shapes.append(text(x(ms) + 10, y(recall) + 4, name, "start"))
    shapes.append(text(LEFT + WIDTH // 2, bottom + 40, "Recall latency, p50 (ms)"))
    shapes.append(f'<g transform="rotate(-90)">{text(-TOP - HEIGHT // 2, 18, "LoCoMo recall@10")}</g>')
    opening = '<svg xmlns="http://www.w3.org/2000/svg" width="560" height="332" font-size="13">'
    return "\n".join([opening, *shapes, "</svg>\n"])
