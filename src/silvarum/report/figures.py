"""Figures that several reports share."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import offset_copy

from silvarum.learn.scores import score

GREEN = "#2f6b46"
_LEFT, _RIGHT, _BELOW, _ABOVE = 0.72, 0.12, 0.5, 0.3  # inches around a panel of `number_panels`
_LABEL = 0.2


def panels(count: int, columns: int = 3, size: float = 3.4) -> tuple[Figure, list[Axes]]:
    """A figure of `count` panels, each about `size` inches high. It needs no display or global state."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = Figure(figsize=(1.1 * size * columns, size * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def number_panels(
    count: int, columns: int = 3, size: float = 3.4, width: float | None = None
) -> tuple[Figure, list[Axes]]:
    """`panels` whose ticks are numbers of up to five digits. Fixed margins then halve the time to draw."""
    columns, width = min(columns, count), width or 1.1 * size
    figure = Figure(figsize=(width * columns, size * -(-count // columns)))
    all_axes = []
    for row, column in (divmod(place, columns) for place in range(count)):
        left = column * width + _LEFT
        bottom = figure.get_figheight() - (row + 1) * size + _BELOW
        inches = np.array([[left, bottom], [width - _LEFT - _RIGHT, size - _BELOW - _ABOVE]])
        axes = figure.add_axes(tuple((inches / figure.get_size_inches()).ravel()))
        axes.xaxis.set_label_coords(0.5, 0, offset_copy(axes.transAxes, figure, y=_LABEL - _BELOW))
        axes.yaxis.set_label_coords(0, 0.5, offset_copy(axes.transAxes, figure, x=_LABEL - _LEFT))
        all_axes.append(axes)
    return figure, all_axes


def add_title(axes: Axes, text: object) -> None:
    axes.set_title(literal(text), fontsize=10, y=1)  # without `y`, Matplotlib measures every tick to place it


def literal(text: object) -> str:
    """A user's text, made safe from Matplotlib's reading of `$...$` as mathematics."""
    return str(text).replace("$", r"\$")


def one_to_one(axes: Axes, observed: np.ndarray, predicted: np.ndarray, title: str, unit: str = "") -> None:
    """Observed against predicted, with the 1:1 line and the scores."""
    scores = score(observed, predicted)
    axes.scatter(predicted, observed, s=14 if scores.n < 500 else 4, color=GREEN, alpha=0.6, linewidths=0)
    limits = (min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1]))
    axes.plot(limits, limits, color="0.3", linewidth=0.8)
    unit = f" ({literal(unit)})" if unit else ""
    axes.set(xlim=limits, ylim=limits, xlabel=f"Predicted{unit}", ylabel=f"Observed{unit}", aspect="equal")
    add_title(axes, title)
    note = [
        f"n {scores.n}",
        f"RMSE {plain_number(scores.rmse, 3)}",
        f"bias {plain_number(scores.bias, 2, '+')}",
    ]
    if np.isfinite(scores.r2):
        note.append(f"R² {scores.r2:.2f}")
    axes.text(0.04, 0.96, "\n".join(note), transform=axes.transAxes, va="top", fontsize=8)


def plain_number(value: float, digits: int, sign: str = "") -> str:
    """To so many significant digits, but a large number in full."""
    return f"{value:{sign},.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:{sign}.{digits}g}"
