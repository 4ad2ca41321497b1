"""The look that all pictures share."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba
from matplotlib.figure import Figure

from abline.atomic import PathLike, replacing
from abline.columns import Array
from abline.errors import AblineError, listed
from abline.present.layout import visible

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8A7F00")
INK, GREY, GRID = "#222222", "#555555", "#EBEBEB"
DENSITY_FROM = 20_000
_DENSITY_BINS = (200, 150)
_FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp", "eps", "tif", "tiff")


class NotebookFigure(Figure):
    """A figure that a notebook shows even though pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure) -> bytes:
    """The figure as a PNG."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120)
    return buffer.getvalue()


def save(figure: Figure, path: PathLike) -> None:
    """Writes the format that the name asks for, atomically."""
    kind = Path(path).suffix.lower().lstrip(".")
    if kind not in _FORMATS:
        raise AblineError(
            f"Cannot tell what kind of picture {Path(path).name} is. End its name with one of: {listed(_FORMATS)}."
        )
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=150)


def literal(text: str) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return visible(text).replace("$", r"\$")


def panels(
    count: int, given: Any, *, columns: int | None = None, size: tuple[float, float] | None = None
) -> tuple[Figure, list[Axes]]:
    """The caller's axes, or a new figure with a grid of them."""
    if given is not None:
        axes = np.array(given, dtype=object).ravel().tolist()
        if len(axes) != count or not all(isinstance(one, Axes) for one in axes):
            raise AblineError(
                f"This picture has {count} panel{'s' * (count != 1)}, so ax= must be {count} Matplotlib axes."
            )
        return axes[0].get_figure(root=True), axes
    columns = columns or (count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4)
    rows = math.ceil(count / columns)
    figure = NotebookFigure(
        size or ((7.0, 4.8) if count == 1 else (3.5 * columns + 0.3, 3.0 * rows + 0.8)), layout="constrained"
    )
    FigureCanvasAgg(figure)
    axes = [figure.add_subplot(rows, columns, k + 1) for k in range(count)]
    for one in axes:
        one.spines[["top", "right"]].set_visible(False)
        one.spines[["left", "bottom"]].set_color(GREY)
        one.tick_params(colors=GREY, labelcolor=INK, labelsize=9, length=3)
        one.grid(color=GRID, linewidth=0.8)
        one.set_axisbelow(True)
    return figure, axes


def label(axes: Axes, x: str, y: str, title: str | None = None) -> None:
    """Names the axes, and the panel."""
    axes.set_xlabel(literal(x))
    axes.set_ylabel(literal(y))
    if title is not None:
        axes.set_title(literal(title), loc="left", fontsize=10.5)


def legend(
    figure: Figure, axes: Sequence[Axes], entries: dict[str, Any], own_figure: bool, title: str | None = None
) -> None:
    """One legend for all panels: inside a single one, or else below them."""
    options: Any = {"frameon": False, "fontsize": 9, "title": title and literal(title), "title_fontsize": 9}
    # A label that begins with an underscore would be left out, so the texts are set afterwards.
    handles, blanks = list(entries.values()), ["-"] * len(entries)
    if not entries:
        return
    if own_figure and (len(axes) > 1 or "Fitted mean" in entries):
        made = figure.legend(
            handles,
            blanks,
            loc="outside lower center",
            ncols=min(len(entries), 4 if sum(map(len, entries)) < 70 else 3),
            **options,
        )
    elif own_figure and len(entries) > 5:
        made = axes[0].legend(handles, blanks, loc="upper left", bbox_to_anchor=(1.01, 1), alignment="left", **options)
    else:
        made = axes[0].legend(handles, blanks, loc="best", alignment="left", **options)
    for text, name in zip(made.get_texts(), entries, strict=True):
        text.set_text(literal(name))


def points(axes: Axes, x: Array, y: Array, colour: str = GREY, total: int | None = None) -> None:
    """A scatter, or a density when the panel's `total` number of points would only make a blot."""
    count = total or len(x)
    if count <= DENSITY_FROM:
        size, alpha = (22, 0.75) if count <= 100 else (14, 0.55) if count <= 1000 else (5, 0.3)
        axes.scatter(x, y, s=size, color=colour, alpha=alpha, linewidths=0, zorder=2, gid="points")
        return
    finite = np.isfinite(x + y)
    x, y = (x, y) if finite.all() else (x[finite], y[finite])
    edges, cells = [], []
    for values, bins in zip((x, y), _DENSITY_BINS, strict=True):
        low, high = float(values.min()), float(values.max())
        low, high = (low, high) if high > low else (low - 0.5, high + 0.5)
        edges.append(np.linspace(low, high, bins + 1))
        cells.append(np.minimum(((values - low) * (bins / (high - low))).astype(np.intp), bins - 1))
    counts = np.bincount(cells[1] * _DENSITY_BINS[0] + cells[0], minlength=math.prod(_DENSITY_BINS)).reshape(
        _DENSITY_BINS[::-1]
    )
    shades = LinearSegmentedColormap.from_list("density", [to_rgba(colour, 0.15), to_rgba(colour, 0.8)])
    norm = LogNorm(1, max(2, counts.max()))
    mesh = axes.pcolormesh(
        *edges, np.ma.masked_equal(counts, 0), cmap=shades, norm=norm, rasterized=True, zorder=1, gid="density"
    )
    mesh.sticky_edges.x.clear()
    mesh.sticky_edges.y.clear()


def thinning_note(axes: Axes, stride: int) -> None:
    """Says so if only some rows are drawn."""
    if stride > 1:
        axes.annotate(
            f"One row in {stride:,} is drawn",
            (0.99, 0.01),
            xycoords="axes fraction",
            ha="right",
            va="bottom",
            fontsize=8,
            color=GREY,
        )
