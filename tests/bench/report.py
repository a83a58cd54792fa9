"""Rows of results, as a table and as a chart."""

from dataclasses import dataclass, field
from html import escape

from .servers import PEERS

COLUMNS = ["", "ours", "best of the others", "ratio", "the rest"]


@dataclass
class Row:
    """`figures` has "ours" and whatever we are compared with. Less is better."""

    what: str
    figures: dict[str, float]
    unit: str = "ms"
    remarks: dict[str, str] = field(default_factory=dict)  # on others, with or without a figure
    charted: bool = False

    def amount(self, name):
        figure = self.figures[name]
        return f"{figure:,.{1 if figure < 100 else 0}f} {self.unit}"

    def cells(self):
        others = sorted(self.figures.keys() - {"ours"}, key=self.figures.get)
        said = {name: f"{name}: {self.amount(name)}" for name in others}
        for name, remark in self.remarks.items():
            said[name] = f"{said[name]} ({remark})" if name in said else f"{name}: {remark}"
        ratio = ""
        if others:
            lead = self.figures[others[0]] / self.figures["ours"]
            ratio = f"{lead:.2f}x better" if lead >= 1 else f"{1 / lead:.2f}x worse"
        best, *rest = said.values() or [""]
        return [self.what, self.amount("ours"), best, ratio, "; ".join(rest)]


@dataclass
class Finding:
    """A result that is not one figure. `others` starts with the best."""

    what: str
    ours: str
    others: list[str] = field(default_factory=list)

    def cells(self):
        best, *rest = self.others or [""]
        return [self.what, self.ours, best, "", "; ".join(rest)]


@dataclass
class TaskTable:
    text: str


def is_on_the_page(row):
    """The page compares servers, and shows the soaks. Its CSV file has every row."""
    what, _, best, *_ = row.cells()
    return what.startswith("Soak") or best.startswith(tuple(peer.name for peer in PEERS))


def header(columns):
    return f"{line(columns)}\n{'|---' * len(columns)}|"


def line(cells):
    return f"| {' | '.join(cells)} |"


def chart(rows):
    """A group of bars for each charted row, scaled to the group's longest."""
    parts, top = [], 12
    for row in rows:
        if not (isinstance(row, Row) and row.charted):
            continue
        parts.append(f'<text x="330" y="{top + 11}" text-anchor="end">{escape(row.what)}</text>')
        for name in sorted(row.figures, key=row.figures.get):
            width = max(1, round(300 * row.figures[name] / max(row.figures.values())))
            colour = "#1a7f64" if name == "ours" else "#a0a7b0"
            label = escape(f"{name}, {row.amount(name)}")
            parts.append(
                f'<rect x="340" y="{top}" width="{width}" height="13" fill="{colour}"/>'
                f'<text x="{346 + width}" y="{top + 11}">{label}</text>'
            )
            top += 15
        top += 12
    body = "\n".join(parts).replace("`", "")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 860 {top}"'
        ' font-family="sans-serif" font-size="12">\n'
        f'<rect width="100%" height="100%" fill="white"/>\n{body}\n</svg>\n'
    )
