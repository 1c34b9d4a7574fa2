"""The report's charts, as the plain dicts that plotly.js draws."""

import csv
import html
import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pcdet_lite.viz.labels import CLASS_COLOURS

Trace = dict[str, Any]
MOST_STEPS = 400  # of a training curve


class Chart(NamedTuple):
    title: str
    caption: str
    traces: list[Trace]
    layout: dict[str, Any]


def as_text(text: str) -> str:
    """Plotly reads tags and links in its labels."""
    return html.escape(text, quote=False)


def color(index: int) -> str:
    return CLASS_COLOURS[index % len(CLASS_COLOURS)]


def line(name: str, index: int, x: Sequence | np.ndarray, y: Sequence | np.ndarray, **more: Any) -> Trace:
    """`index` picks the colour. A value that is not finite leaves a gap."""
    values = [value if math.isfinite(value) else None for value in np.asarray(y, float).tolist()]
    trace = {"name": as_text(name), "x": np.asarray(x).tolist(), "y": values, "line": {"color": color(index)}}
    return {"type": "scatter", "mode": "lines+markers" if len(values) < 30 else "lines", **trace, **more}


def axes(x: str, y: str, percent: bool = True, **x_options: Any) -> dict[str, Any]:
    y_axis = {"title": {"text": y}} | ({"range": [-2, 103]} if percent else {})
    return {"xaxis": {"title": {"text": x}, **x_options}, "yaxis": y_axis}


def shares(name: str, index: int, bins: Sequence[str], totals: np.ndarray, right: np.ndarray) -> Trace:
    """The percentage that is right in each bin, with its counts on hover."""
    counts = [f"{part:,} of {total:,}" for part, total in zip(right.tolist(), totals.tolist(), strict=True)]
    return line(name, index, bins, np.where(totals > 0, 100 * right / totals.clip(min=1), np.nan).round(1), text=counts)


def bin_names(starts: np.ndarray) -> list[str]:
    return [f"{low:g}–{high:g}" for low, high in pairwise(starts)] + [f"{starts[-1]:g}+"]


def bars(title: str, caption: str, names: Sequence[str], series: Mapping[str, Sequence[float]], axis: str) -> Chart:
    traces = [
        {"type": "bar", "orientation": "h", "name": name, "x": list(values), "marker": {"color": color(index)}}
        for index, (name, values) in enumerate(series.items())
    ]
    layout = {
        "xaxis": {"title": {"text": axis}, "hoverformat": ".2f"},
        "yaxis": _named(names) | {"autorange": "reversed"},
    }
    return Chart(title, caption, traces, layout | {"showlegend": len(traces) > 1, "height": _height(names)})


def confusion(caption: str, counts: np.ndarray, rows: Sequence[str], columns: Sequence[str]) -> Chart:
    """Each cell is shaded by its share of its row."""
    trace = {
        "type": "heatmap",
        "z": (100 * counts / counts.sum(axis=1, keepdims=True).clip(min=1)).round(1).tolist(),
        "text": [[f"{count:,}" if count else "" for count in row] for row in counts.tolist()],
        "texttemplate": "%{text}" if len(rows) <= 12 else "",
        "hovertemplate": "%{y} → %{x}: %{text} (%{z}%)<extra></extra>",
        "colorscale": [[0, "#161b22"], [1, "#2f81f7"]],
        "showscale": False,
    }
    x_axis = _named(columns) | {"title": {"text": "Predicted"}}
    y_axis = _named(rows) | {"title": {"text": "Labelled"}, "autorange": "reversed"}
    return Chart(
        "Confusion", caption, [trace], {"xaxis": x_axis, "yaxis": y_axis, "showlegend": False, "height": _height(rows)}
    )


def training_charts(path: Path) -> list[Chart]:
    """The loss terms and the scores in a run's metrics.csv."""
    if not path.is_file():
        return []
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))

    def curves(names: list[str]) -> list[Trace]:
        traces = []
        for index, name in enumerate(names):
            values = np.array([(row["step"], row[name]) for row in rows if row[name]], float).reshape(-1, 2)
            means = np.array(
                [part.mean(axis=0) for part in np.array_split(values, min(len(values), MOST_STEPS) or 1) if len(part)]
            )
            traces += [line(name.partition("/")[2], index, means[:, 0], means[:, 1].round(5))] if len(means) else []
        return traces

    names = list(rows[0]) if rows else []
    losses = curves([name for name in names if name.startswith("train/loss")])
    scores = curves([name for name in names if name.startswith(("val/m", "val/accuracy", "val/AP/", "val/IoU/"))])
    logarithmic = {"xaxis": {"title": {"text": "Step"}}, "yaxis": {"type": "log", "dtick": 1}}
    charts = [
        Chart("Loss", "The total and its terms.", losses, logarithmic),
        Chart("Scores", "At each validation.", scores, axes("Step", "%")),
    ]
    return [chart for chart in charts if chart.traces]


def _named(names: Sequence[str]) -> dict[str, Any]:
    """An axis whose places are numbered, so that names may repeat or look like numbers."""
    return {"tickvals": list(range(len(names))), "ticktext": list(map(as_text, names)), "showgrid": False}


def _height(names: Sequence[str]) -> int:
    return max(340, 140 + 22 * len(names))
