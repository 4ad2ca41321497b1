"""A table of text cells in plain text, Markdown, LaTeX and HTML. Users' text stays text in each."""

import html
import re
from dataclasses import dataclass, field

from abline.present import layout

_LATEX = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    **{mark: "{" + mark + "}" for mark in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "²": r"\textsuperscript{2}",
}
_NUMBER = re.compile(r"-?[\d.]+(e[+-]\d+)?(\*+)?")


@dataclass(frozen=True)
class Grid:
    """A table whose first `text_columns` hold labels. A rule goes above the row `footer`."""

    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1
    footer: int | None = None
    notes: list[str] = field(default_factory=list)


def preformatted(text: str) -> str:
    """Console text as HTML."""
    return f"<pre>{html.escape(text, quote=False)}</pre>"


def _aligned(rows: list[list[str]], text_columns: int) -> list[list[str]]:
    columns = (
        layout.padded([*column, "---"], str.ljust if k < text_columns else str.rjust, 0)[:-1]
        for k, column in enumerate(zip(*rows, strict=True))
    )
    return [list(row) for row in zip(*columns, strict=True)]


def plain(grid: Grid) -> str:
    """Aligned columns, for a terminal."""
    rows = _aligned([list(map(layout.visible, row)) for row in (grid.header, *grid.rows)], grid.text_columns)
    lines = ["  ".join(row).rstrip() for row in rows]
    if grid.footer is not None:
        rule = "-" * max(map(layout.width, lines))
        lines = [lines[0], rule, *lines[1 : grid.footer + 1], rule, *lines[grid.footer + 1 :], rule]
    return "\n".join([*lines, *map(layout.paragraph, grid.notes)])


def markdown_text(text: str) -> str:
    """Text that Markdown will show as it is."""
    text = re.sub(r"([\\`*_\[\]|$~!@])", r"\\\1", layout.visible(text))
    # A bare address would become a link.
    return re.sub(r"(?i)(:(?=//)|(?<=www)\.)", r"\\\1", html.escape(text, quote=False))


def markdown(grid: Grid) -> str:
    """A pipe table."""
    rows = _aligned([list(map(markdown_text, row)) for row in (grid.header, *grid.rows)], grid.text_columns)
    dashes = ["-" * (layout.width(cell) - 1) for cell in rows[0]]
    rule = [":" + line if k < grid.text_columns else line + ":" for k, line in enumerate(dashes)]
    table = "\n".join(f"| {' | '.join(row)} |" for row in (rows[0], rule, *rows[1:]))
    return "\n\n".join([table, *map(markdown_text, grid.notes)])


def latex_text(text: str) -> str:
    """Text that LaTeX will set as it is."""
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(mark, mark) for mark in layout.visible(text)))


def latex(grid: Grid) -> str:
    """A tabular."""

    def cell(text: str, numeric: bool) -> str:
        if not (numeric and _NUMBER.fullmatch(text.strip())):
            return latex_text(text)
        text = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text.strip())
        return "$" + re.sub(r"(\*+)", r"{}^{\1}", text) + "$"

    lines = [" & ".join(cell(text, k >= grid.text_columns) for k, text in enumerate(row)) + r" \\" for row in grid.rows]
    if grid.footer is not None:
        lines.insert(grid.footer, r"\hline")
    columns = "l" * grid.text_columns + "r" * (len(grid.header) - grid.text_columns)
    notes = [rf"\multicolumn{{{len(columns)}}}{{l}}{{\footnotesize {latex_text(note)}}} \\" for note in grid.notes]
    header = " & ".join(map(latex_text, grid.header)) + r" \\"
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *lines, r"\hline", *notes, r"\end{tabular}"]
    )


def html_table(grid: Grid) -> str:
    """A table element. Its classes tell a notebook not to typeset dollar signs."""

    def row(cells: list[str], tag: str, ruled: bool = False) -> str:
        styles = (
            f"text-align:{'left' if k < grid.text_columns else 'right'}{';border-top:1px solid' * ruled}"
            for k in range(len(cells))
        )
        parts = (
            f'<{tag} style="{style}">{html.escape(layout.visible(text))}</{tag}>'
            for style, text in zip(styles, cells, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    body = "\n".join(row(cells, "td", number == grid.footer) for number, cells in enumerate(grid.rows))
    notes = "".join(
        f'<tr><td colspan="{len(grid.header)}" style="text-align:left">{html.escape(note)}</td></tr>'
        for note in grid.notes
    )
    foot = f"<tfoot>{notes}</tfoot>\n" if notes else ""
    head = f"<thead>{row(grid.header, 'th')}</thead>"
    return f'<table class="tex2jax_ignore mathjax_ignore">\n{head}\n<tbody>\n{body}\n</tbody>\n{foot}</table>'
