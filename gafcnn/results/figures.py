"""The report's figures. Each stays readable, and quick to draw, at any number of rows."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gafcnn.results.outcomes import NumberOutcome, Outcome
from gafcnn.results.pictures import colours

MOST_TARGETS = 24
_TRUTH, _MODEL = "#222222", "#1f6fd0"
_WIDTH = 11.0  # inches
_POINTS, _CLOSE_UP, _DOTS, _DRIFT_BINS, _BARS = 700, 200, 2000, 40, 20
_STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.linewidth": 1.0,
    "legend.frameon": False,
    "date.converter": "concise",
    "text.parse_math": False,  # a $ in a column's name is only a $
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.simplefilter("ignore")  # empty bins, and letters that the font lacks
        yield


def as_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, metadata={"Software": "gafcnn"}, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def _panels(count: int, columns: int, height: float, left: float = 0.8, **grid: Any) -> tuple[Figure, list[Axes]]:
    """Margins are fixed in inches, because a layout engine would draw everything twice."""
    rows = math.ceil(count / columns)
    total = rows * (height + 0.85)
    figure = Figure((_WIDTH, total))
    margins = {"left": left / _WIDTH, "right": 0.98, "top": 1 - 0.3 / total, "bottom": 0.55 / total}
    cells = figure.add_gridspec(rows, columns, hspace=0.85 / height, **({"wspace": 0.3} | margins | grid))
    return figure, [figure.add_subplot(cells[index]) for index in range(count)]


def _space_dates(panel: Axes, x: np.ndarray) -> None:
    """Matplotlib chooses as many dates for a narrow panel as for a wide one."""
    if x.dtype.kind == "M" and panel.get_position().width < 0.5:
        locator = dates.AutoDateLocator(minticks=2, maxticks=5)
        panel.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))


def _short(text: str, length: int = 36) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def _targets(outcome: NumberOutcome) -> list[tuple[int, str]]:
    return list(enumerate(map(_short, outcome.scores["targets"])))[:MOST_TARGETS]


def _binned(axis: np.ndarray, count: int, *series: np.ndarray) -> list[np.ndarray]:
    """Means of equal runs of rows, ignoring missing ones."""
    starts = np.arange(0, len(axis), math.ceil(len(axis) / count))
    means = [
        np.add.reduceat(np.nan_to_num(it), starts) / np.add.reduceat(~np.isnan(it), starts, dtype=int) for it in series
    ]
    return [axis[(starts + np.append(starts[1:], len(axis)) - 1) // 2], *means]


def predictions(outcome: NumberOutcome) -> Figure:
    targets = _targets(outcome)
    figure, panels = _panels(2 * len(targets), 2, 1.7 if len(targets) < 6 else 1.1, width_ratios=(2, 1), wspace=0.14)
    run = math.ceil(len(outcome.axis) / _POINTS)
    for at, name in targets:
        series = [it[at] for it in (outcome.truth, outcome.predicted, outcome.lower, outcome.upper)]
        known = np.flatnonzero(~np.isnan(series[0]))
        end = max(known[-1] + 1 if len(known) else 0, _CLOSE_UP)
        views = {
            name + (f", means of {run:,} rows" if run > 1 else ""): _binned(outcome.axis, _POINTS, *series),
            "close-up of the end": [it[end - _CLOSE_UP : end] for it in (outcome.axis, *series)],
        }
        for panel, (title, (x, truth, predicted, lower, upper)) in zip(panels[2 * at :], views.items(), strict=False):
            panel.fill_between(
                x, lower, upper, color=_MODEL, alpha=0.18, lw=0, label=f"{outcome.coverage:.0%} interval"
            )
            panel.plot(x, truth, ".-" if np.isnan(truth).mean() > 0.3 else "-", color=_TRUTH, ms=3, label="truth")
            panel.plot(x, predicted, color=_MODEL, label="prediction")
            panel.set_title(title)
            _space_dates(panel, x)
    panels[0].legend(ncols=3, loc="lower right", bbox_to_anchor=(1, 0.97), borderaxespad=0, columnspacing=1)
    panels[-2].set_xlabel(outcome.axis_name)
    return figure


def scatter(outcome: NumberOutcome) -> Figure:
    figure, panels = _panels(len(targets := _targets(outcome)), 4, 2.0)
    for panel, (at, name) in zip(panels, targets, strict=True):
        known = ~np.isnan(outcome.truth[at])
        truth, predicted = outcome.truth[at, known], outcome.predicted[at, known]
        every = len(truth) // _DOTS + 1
        panel.plot(truth[::every], predicted[::every], ".", ms=2.5, alpha=0.4, color=_MODEL, mew=0)
        panel.set(title=_short(name, 26), xlabel="truth", ylabel="prediction" if at % 4 == 0 else "")
        panel.locator_params(nbins=4)
        if len(truth) and np.ptp(truth):
            slope = np.cov(truth, predicted)[0, 1] / truth.var(ddof=1)
            intercept, ends = predicted.mean() - slope * truth.mean(), np.array([truth.min(), truth.max()])
            panel.plot(ends, ends, "--", color=_TRUTH)
            panel.plot(ends, slope * ends + intercept, color="#d0451f")
            panel.text(0.04, 0.97, f"slope {slope:.2f}\nintercept {intercept:.3g}", transform=panel.transAxes, va="top")
    return figure


def drift(outcome: NumberOutcome) -> Figure:
    figure, panels = _panels(len(targets := _targets(outcome)), min(len(targets), 3), 1.3, wspace=0.25)
    for panel, (at, name) in zip(panels, targets, strict=True):
        errors = outcome.predicted[at] - outcome.truth[at]
        x, bias, squares = _binned(outcome.axis, _DRIFT_BINS, errors, errors**2)
        panel.axhline(0, color="#999999", lw=0.6)
        panel.plot(x, np.sqrt(squares), ".-", ms=3, color=_TRUTH, label="RMSE")
        panel.plot(x, bias, ".-", ms=3, color=_MODEL, label="bias")
        panel.set_title(_short(name, 22))
        _space_dates(panel, x)
    panels[0].legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 0.97), borderaxespad=0, columnspacing=1)
    return figure


def importance(outcome: NumberOutcome) -> Figure:
    shown = list(outcome.importance.items())[:_BARS]
    figure, (panel,) = _panels(1, 1, 0.22 * len(shown) + 0.2, left=2.8)
    panel.barh(range(len(shown)), [rise for _, rise in shown], color=_MODEL, tick_label=[_short(it) for it, _ in shown])
    panel.invert_yaxis()
    panel.set_xlabel("rise in nRMSE")
    return figure


def learning(losses: list[float], scores: list[float], score_name: str) -> Figure:
    figure, panels = _panels(2, 2, 1.6, wspace=0.2)
    for panel, values, title in zip(
        panels, (losses, scores), ("training loss", f"validation {score_name}"), strict=True
    ):
        panel.plot(range(1, len(values) + 1), values, ".-", color=_MODEL)
        panel.set(title=title, xlabel="epoch")
        panel.locator_params(axis="x", integer=True)
    return figure


def fields(outcome: Outcome, channels: tuple[str, ...]) -> Figure:
    """A predicted field is drawn on the colour scale of the true one before it."""
    figure, panels = _panels(len(outcome.images), 6, 1.5, left=0.2, wspace=0.12)
    limits = None
    for panel, (caption, image) in zip(panels, outcome.images.items(), strict=True):
        kind, _, name = caption.partition(": ")
        if kind == "true":
            limits = (np.nanmin(image), np.nanmax(image)) if np.isfinite(image).any() else None
        if len(image) > 1:
            panel.imshow(colours(image, channels), interpolation="nearest")
        else:
            panel.imshow(image[0], "viridis", interpolation="nearest", clim=limits if kind == "predicted" else None)
        panel.set_title(kind, fontsize=9)
        panel.set(xticks=[], yticks=[], xlabel=_short(name, 22), frame_on=False)
    return figure


def confusion(outcome: Outcome) -> Figure:
    names, counts = [_short(name, 16) for name in outcome.scores["classes"]], np.array(outcome.scores["confusion"])
    figure, (panel,) = _panels(1, 1, min(max(0.45 * len(names), 2.2), 8.0), left=1.5)
    panel.imshow(counts / np.maximum(counts.sum(1, keepdims=True), 1), "Blues", vmin=0, vmax=1, interpolation="nearest")
    every = len(names) // 60 + 1
    panel.set_xticks(range(0, len(names), every), names[::every], rotation=25 * (max(map(len, names)) > 3), fontsize=7)
    panel.set_yticks(range(0, len(names), every), names[::every], fontsize=7)
    panel.set(title="predicted class across, true class down", anchor="W")
    for true, predicted in zip(*counts.nonzero(), strict=True) if every == 1 else ():
        colour = "white" if counts[true, predicted] > counts[true].sum() / 2 else _TRUTH
        size = 9 if len(names) < 20 else 6
        panel.text(predicted, true, counts[true, predicted], ha="center", va="center", color=colour, size=size)
    return figure


def ranking(labels: list[str], means: list[float], deviations: list[float], score_name: str) -> Figure:
    figure, (panel,) = _panels(1, 1, 0.28 * len(labels) + 0.3, left=5.0)
    panel.errorbar(means, range(len(labels)), xerr=deviations, fmt="o", color=_MODEL, capsize=3)
    panel.set_yticks(range(len(labels)), [_short(label, 72) for label in labels])
    panel.set(xlabel=f"validation {score_name}: mean and deviation over seeds", ylim=(len(labels) - 0.5, -0.5))
    return figure
