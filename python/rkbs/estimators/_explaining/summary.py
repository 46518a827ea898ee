"""The form of a summary: titled tables, as text and as HTML."""

import html
from collections.abc import Sequence
from typing import NamedTuple, Self


class Section(NamedTuple):
    """A table with a title. Its cells may hold the user's text, so they are escaped for display."""

    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]

    def as_text(self) -> str:
        table = [self.header, *(tuple(map(_printable, row)) for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
        return "\n".join([self.title, *lines])

    def as_html(self) -> str:
        def row(cells: tuple[str, ...], tag: str) -> str:
            own = (f'<{tag} style="text-align: left">{html.escape(cell)}</{tag}>' for cell in cells)
            return f"<tr>{''.join(own)}</tr>"

        rows = "".join([row(self.header, "th"), *(row(cells, "td") for cells in self.rows)])
        return f"<p><b>{html.escape(self.title)}</b></p><table>{rows}</table>"


class Summary(str):
    """A string that an interactive prompt shows without quotes, and a notebook shows as tables."""

    _html: str

    @classmethod
    def of(cls, title: str, sections: Sequence[Section]) -> Self:
        summary = cls("\n\n".join([title, *(each.as_text() for each in sections)]))
        tables = "".join(each.as_html() for each in sections)
        # These CSS classes keep a notebook's MathJax from reading dollar signs as formulas.
        summary._html = (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(title)}</p>{tables}</div>'
        )
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html


def _printable(text: str) -> str:
    """Returns the text with line breaks and control characters written as escapes."""
    return text if text.isprintable() else repr(text)[1:-1]
