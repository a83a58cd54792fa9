"""Rows of results, as a table and as a chart."""

from dataclasses import dataclass
from html import escape


@dataclass
class Row:
    what: str
    ours: float
    rival: str
    theirs: float
    unit: str = "ms"
    faster: float | None = None  # the aim, as theirs / ours
    within: float | None = None  # or as ours / theirs

    @property
    def cells(self):
        lead = self.theirs / self.ours
        if self.within:
            ratio, aim, met = f"{1 / lead:.2f}x", f"≤ {self.within:g}x", 1 / lead <= self.within
        else:
            ratio = f"{lead:.2f}x better" if lead >= 1 else f"{1 / lead:.2f}x worse"
            aim, met = f"≥ {self.faster:g}x" if self.faster else "", lead >= (self.faster or 0)
        ours, theirs = (f"{n:,.{int(n < 100)}f} {self.unit}" for n in (self.ours, self.theirs))
        return [
            self.what,
            ours,
            f"{self.rival}: {theirs}",
            ratio,
            aim + ("" if met else ", **missed**"),
        ]


@dataclass
class Finding:
    what: str
    ours: str
    theirs: str = ""
    aim: str = ""
    met: bool = True

    @property
    def cells(self):
        return [
            self.what,
            self.ours,
            self.theirs,
            "",
            self.aim + ("" if self.met else ", **missed**"),
        ]


HEADER = "| | ours | compared with | ratio | aim |\n|---|---|---|---|---|"


def line(row):
    return f"| {' | '.join(row.cells)} |"


def chart(rows):
    """Each row's two bars, scaled to the longer."""
    rows = [row for row in rows if isinstance(row, Row) and not row.within]
    parts = []
    for index, row in enumerate(rows):
        top = 12 + 40 * index
        parts.append(f'<text x="330" y="{top + 19}" text-anchor="end">{escape(row.what)}</text>')
        bars = [(row.ours, "#1a7f64", "ours"), (row.theirs, "#a0a7b0", row.rival)]
        for offset, (value, colour, name) in zip((0, 15), bars, strict=True):
            width = max(1, round(300 * value / max(row.ours, row.theirs)))
            label = escape(f"{name}, {value:,.0f} {row.unit}")
            parts.append(
                f'<rect x="340" y="{top + offset}" width="{width}" height="13" fill="{colour}"/>'
                f'<text x="{346 + width}" y="{top + offset + 11}">{label}</text>'
            )
    body = "\n".join(parts).replace("`", "")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 {16 + 40 * len(rows)}"'
        ' font-family="sans-serif" font-size="12">\n'
        f'<rect width="100%" height="100%" fill="white"/>\n{body}\n</svg>\n'
    )
