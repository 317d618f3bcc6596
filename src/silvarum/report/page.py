"""A self-contained HTML report, built section by section. All text is escaped."""

from __future__ import annotations

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd

from silvarum.run_warnings import warnings_so_far

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_WARNINGS = 50

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("silvarum.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


class Page:
    """A page of parts, in order. It also shows the warnings of the run that writes it."""

    template = "page.html"

    def __init__(self, title: str) -> None:
        self.title = title
        self.parts: list[dict[str, Any]] = []

    def heading(self, text: str) -> None:
        self.parts.append({"kind": "heading", "text": text})

    def text(self, text: str) -> None:
        self.parts.append({"kind": "text", "text": text})

    def notice(self, texts: Sequence[str]) -> None:
        """Add what a reader must not miss."""
        if texts:
            self.parts.append({"kind": "notice", "texts": texts})

    def verdict(self, finding: str, next_step: str) -> None:
        """Add what the results come to, and what to do about it."""
        self.parts.append({"kind": "verdict", "finding": finding, "next_step": next_step})

    def items(self, texts: list[str]) -> None:
        self.parts.append({"kind": "items", "texts": texts})

    def table(self, frame: pd.DataFrame, caption: str = "") -> None:
        """Add a table of the frame's columns, without its index."""
        columns = [frame.iloc[:, place] for place in range(frame.shape[1])]
        self.parts.append(
            {
                "kind": "table",
                "caption": caption,
                "headers": list(frame.columns),
                "numeric": [pd.api.types.is_numeric_dtype(column) for column in columns],
                "rows": list(zip(*map(_formatted, columns), strict=True)),
            }
        )

    def figure(self, figure: Figure, caption: str) -> None:
        """Add a figure. On a narrow screen it scrolls sideways, so that its text stays legible."""
        self.figures({caption: figure}, caption)

    def figures(self, described: Mapping[str, Figure], caption: str) -> None:
        """Add figures that stand side by side, or one under another where there is no room."""
        pictures = [(text, _png(figure), figure.get_figwidth()) for text, figure in described.items()]
        self.parts.append({"kind": "figure", "pictures": pictures, "caption": caption})

    def warnings(self) -> list[str]:
        return warnings_so_far()

    def write(self, path: Path) -> None:
        warnings = self.warnings()
        if (more := len(warnings) - _MOST_WARNINGS) > 0:
            warnings[_MOST_WARNINGS:] = [f"The run gave {more:,} more."]
        text = templates.get_template(self.template).render(page=self, warnings=warnings)
        path.write_text(text, encoding="utf-8")


def _png(figure: Figure) -> str:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    picture = io.BytesIO()
    figure.set_dpi(120)
    FigureCanvasAgg(figure).print_png(picture, metadata={"Software": None})  # `savefig` draws twice
    return base64.b64encode(picture.getvalue()).decode()


def _formatted(column: pd.Series) -> list[str]:
    """Cells as text; a column of floats gets one number of decimals, fit for its typical value."""
    if not pd.api.types.is_float_dtype(column):
        return [
            "" if pd.isna(cell) else f"{cell:.4g}" if isinstance(cell, float) else str(cell)
            for cell in column
        ]
    sizes = column[np.isfinite(column) & (column != 0)].abs()
    decimals = int(np.clip(2 - np.floor(np.log10(sizes.median())), 0, 8)) if len(sizes) else 0
    return ["" if pd.isna(cell) else f"{cell:z,.{decimals}f}" for cell in column]
