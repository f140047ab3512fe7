"""The race as an SVG of paired bars."""

WIDTH, LEFT, LONGEST_BAR = 680, 90, 490
TOP, BAR, ROW = 44, 14, 42
COLOURS = {"kube-scheduler": "#97a1b0", "Berth": "#1859c2"}


def text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y + BAR - 3}" text-anchor="{anchor}">{words}</text>'


def bar(x, y, width, colour):
    return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{BAR}" fill="{colour}"/>'


def chart(rates, nodes):
    """`rates` gives, for each workload, the pods a second of each of `COLOURS`."""
    scale = LONGEST_BAR / max(map(max, rates.values()))
    height = TOP + ROW * len(rates)
    parts = [
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        text(10, 12, f"Pods bound a second, on {nodes:,} nodes"),
    ]
    for index, (name, colour) in enumerate(COLOURS.items()):
        parts += [bar(300 + 140 * index, 12, BAR, colour), text(320 + 140 * index, 12, name)]
    for row, (workload, (theirs, ours)) in enumerate(rates.items()):
        y = TOP + ROW * row
        parts.append(text(LEFT - 10, y + BAR // 2, workload, "end"))
        labels = f"{theirs:.0f}", f"{ours:.0f} ({ours / theirs:.1f}×)"
        for rate, colour, label in zip((theirs, ours), COLOURS.values(), labels, strict=True):
            parts += [bar(LEFT, y, rate * scale, colour), text(LEFT + rate * scale + 6, y, label)]
            y += BAR + 2
    style = 'font-family="sans-serif" font-size="12" fill="#1a212b"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" {style}>'
    return "\n".join([opening, *parts, "</svg>\n"])
