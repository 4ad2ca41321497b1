"""Draws the data with the fit."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from abline.columns import SECONDS_PER_DAY, Array
from abline.model.pictures import Curve, Panel, Picture
from abline.present.numbers import percent, prose_number
from abline.present.plots import style
from abline.present.plots.style import COLOURS, GREY, INK

_BAND_ALPHA = {"prediction": 0.1, "confidence": 0.28}
_DASHES = ("--", "-.", ":")
_MOST_BOXES, _MOST_SEGMENTS, _MOST_JITTERED = 40, 2000, 3000


def plot_picture(picture: Picture, ax: Any) -> Figure:
    """A panel for each predictor that has one."""
    figure, axes = style.panels(len(picture.panels), ax)
    entries: dict[str, Any] = {}
    for one, panel in zip(axes, picture.panels, strict=True):
        entries |= _draw(one, panel, picture)
    if picture.partial and ax is None:
        figure.suptitle(
            "Partial residuals, with the other predictors at typical values", x=0.01, ha="left", fontsize=10.5
        )
        for one in axes[1:]:
            one.sharey(axes[0])
        axes[0].autoscale(axis="y")
    style.legend(figure, axes, entries, ax is None, picture.legend_title)
    style.thinning_note(axes[0], picture.stride)
    return figure


def plot_facets(facets: dict[str, Picture | str]) -> Figure:
    """A panel for each group, or a row of them if the model has several."""
    pictures = [picture for picture in facets.values() if isinstance(picture, Picture)]
    each = max((len(picture.panels) for picture in pictures), default=1)
    figure, axes = style.panels(len(facets) * each, None, columns=each if each > 1 else None)
    entries: dict[str, Any] = {}
    series = list(dict.fromkeys(curve.label for picture in pictures for curve in picture.panels[0].curves))
    first: dict[str, Axes] = {}
    for k, (title, picture) in enumerate(facets.items()):
        own = axes[k * each : (k + 1) * each]
        own[0].set_title(style.literal(title), loc="left", fontsize=10.5)
        if isinstance(picture, str):
            own[0].text(0.5, 0.5, style.literal(f"No fit: {picture}"), ha="center", color=GREY, wrap=True)
        for one, panel in zip(own, [] if isinstance(picture, str) else picture.panels, strict=False):
            assert isinstance(picture, Picture)
            if first.setdefault("", one) is not one:
                one.sharey(first[""])
            if panel.labels is None and first.setdefault(panel.name, one) is not one:
                one.sharex(first[panel.name])
            entries |= _draw(one, panel, picture, series)
        for one in own[0 if isinstance(picture, str) else len(picture.panels) :]:
            one.set_axis_off()
    style.legend(figure, axes, entries, True, pictures[0].legend_title if pictures else None)
    return figure


def _draw(axes: Axes, panel: Panel, picture: Picture, series: list[str] | None = None) -> dict[str, Any]:
    """Draws one panel, and returns its legend entries."""
    style.label(axes, panel.name, picture.response)
    # Matplotlib's dates are days, from an epoch that a user may have set.
    scale, origin = {"date": 1.0, "datetime": SECONDS_PER_DAY}.get(panel.unit), 0.0
    if scale and panel.labels is None:
        origin = float(dates.date2num(np.datetime64(0, "s")))
        axes.xaxis.set_major_locator(locator := dates.AutoDateLocator())
        axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))

    def placed(x: Array) -> Array:
        return x / scale + origin if scale and panel.labels is None else x

    x = placed(panel.x) if panel.labels is None else _jittered(panel.x)
    entries = _draw_boxes(axes, panel, x, picture.level) if panel.labels else {}
    series = series or [curve.label for curve in panel.curves]
    for curve in [] if panel.labels else panel.curves:
        colour = COLOURS[series.index(curve.label) % len(COLOURS)]
        style.points(axes, x[curve.members], panel.y[curve.members], colour if picture.legend_title else GREY, len(x))
        for kind, (low, high) in curve.bands.items():
            axes.fill_between(
                placed(curve.x), low, high, color=colour, alpha=_BAND_ALPHA[kind], linewidth=0, zorder=1.5, gid=kind
            )
        entries[curve.label] = axes.plot(placed(curve.x), curve.fit, color=colour, linewidth=2, zorder=4, gid="fit")[0]
    for kind in [] if panel.labels else reversed(panel.curves[0].bands):
        shade = GREY if picture.legend_title else COLOURS[0]
        entries[f"{percent(picture.level)} {kind} band"] = Patch(
            color=shade, alpha=_BAND_ALPHA[kind] * 1.2, linewidth=0
        )
    names = list(dict.fromkeys(curve.label for curve in panel.overlays))
    for curve in panel.overlays:
        k = names.index(curve.label)
        look: Any = {"linestyle": "", "marker": "D"} if panel.labels else {"linestyle": _DASHES[k % len(_DASHES)]}
        colour = COLOURS[(k + len(series)) % len(COLOURS)]
        entries[curve.label] = axes.plot(
            placed(curve.x), curve.fit, color=colour, linewidth=2, zorder=5, gid="overlay", **look
        )[0]
    if panel.fitted is not None:
        some = slice(None, None, 1 + len(x) // _MOST_SEGMENTS)
        segments = np.array([[x[some], panel.fitted[some]], [x[some], panel.y[some]]]).transpose(2, 0, 1)
        axes.add_collection(
            LineCollection(list(segments), colors=GREY, linewidths=0.8, alpha=0.7, zorder=1.8, gid="residuals")
        )
        entries["Residuals"] = Line2D([], [], color=GREY, linewidth=0.8)
    if panel.bins is not None:
        entries["Binned means"] = binned_means_line(axes, placed(panel.bins["x"]), panel.bins["mean"])
    _draw_marks(axes, [(mark, placed(mark.x)) for mark in panel.marks])
    return entries


def binned_means_line(axes: Axes, x: Array, means: Array) -> Line2D:
    """Draws binned means."""
    return axes.plot(
        x, means, "o", color=COLOURS[4], markeredgecolor=INK, markeredgewidth=0.7, markersize=6, zorder=6, gid="bins"
    )[0]


def _jittered(positions: Array) -> Array:
    return positions - 0.08 + np.random.default_rng(0).uniform(-0.14, 0.14, len(positions))


def _draw_boxes(axes: Axes, panel: Panel, x: Array, level: float) -> dict[str, Any]:
    assert panel.labels is not None
    curve, count = panel.curves[0], len(panel.labels)
    if count <= _MOST_BOXES:
        line: Any = {"color": GREY, "linewidth": 1}
        look: Any = {"boxprops": line, "whiskerprops": line, "medianprops": line | {"linewidth": 1.6}}
        values = [panel.y[(panel.x == k) & np.isfinite(panel.y)] for k in range(count)]
        axes.boxplot(
            values, positions=curve.x - 0.08, widths=0.4, showfliers=False, showcaps=False, manage_ticks=False, **look
        )
    some = slice(None, None, 1 + len(x) // _MOST_JITTERED)
    style.points(axes, x[some], panel.y[some], "#888888")
    entries: dict[str, Any] = {}
    entries["Fitted mean" if curve.label == "Fit" else curve.label] = axes.plot(
        curve.x + 0.25,
        curve.fit,
        "o",
        color=COLOURS[0],
        markersize=6 if count <= _MOST_BOXES else 2,
        markeredgecolor="white",
        markeredgewidth=0.6,
        zorder=5,
        gid="fit",
    )[0]
    for kind, (low, high) in reversed(curve.bands.items()):
        width, alpha = (3.0, 1.0) if kind == "confidence" else (1.0, 0.5)
        axes.vlines(curve.x + 0.25, low, high, color=COLOURS[0], linewidth=width, alpha=alpha, zorder=4, gid=kind)
        entries[f"{percent(level)} {kind} interval"] = Line2D([], [], color=COLOURS[0], linewidth=width, alpha=alpha)
    shown = range(0, count, 1 + count // (_MOST_BOXES + 1))
    crowded: Any = {"rotation": 45, "ha": "right"} if sum(len(panel.labels[k]) + 2 for k in shown) > 40 else {}
    axes.set_xticks(list(shown), [style.literal(panel.labels[k]) for k in shown], **crowded)
    axes.set_xlim(-0.6, count - 0.4)
    axes.xaxis.grid(False)
    return entries


def _draw_marks(axes: Axes, marks: list[tuple[Curve, Array]]) -> None:
    """Each marked prediction, with guides to both axes."""
    for mark, x in marks:
        axes.plot(x, mark.fit, "o", color=INK, markersize=6, zorder=8, gid="mark")
        for low, high in list(mark.bands.values())[:1]:
            axes.vlines(x, low, high, color=INK, linewidth=1.2, zorder=7)
    if marks:
        left, bottom = axes.get_xlim()[0], axes.get_ylim()[0]
        axes.set(xlim=axes.get_xlim(), ylim=axes.get_ylim())
        for x, y in (
            pair
            for mark, at in marks
            for pair in zip(at.tolist(), mark.fit.tolist(), strict=True)
            if np.isfinite(pair[1])
        ):
            axes.plot([left, x, x], [y, y, bottom], color=INK, linestyle=":", linewidth=1.1, zorder=7, gid="guide")
            axes.annotate(
                prose_number(y, 4), (left, y), (4, 4), textcoords="offset points", fontsize=9, color=INK, zorder=9
            )
