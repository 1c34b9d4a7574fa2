"""What a report holds, and how it becomes a file."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from pcdet_lite.io.files.atomic import atomic_write
from pcdet_lite.metrics.report import Table, format_cell
from pcdet_lite.report.advice import Advice
from pcdet_lite.report.charts import Chart
from pcdet_lite.report.issues import Issue, write_issues
from pcdet_lite.report.views import View

log = logging.getLogger(__name__)

REPORT, ISSUES = "report.html", "label_issues.csv"
MOST_ADVICE = 3
MOST_ROWS = 200  # of the issues, in the page


@dataclass
class Page:
    """The parts of a report, from its top. Those that stay empty are left out."""

    title: str
    about: list[str]  # what was run on what
    headline: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    views_title: str = ""
    views: list[View] = field(default_factory=list)
    threshold: float = 0.0  # where the slider starts
    issues: list[Issue] | None = None  # None if the labels were not looked into
    tables: list[Table] = field(default_factory=list)
    footnotes: list[str] = field(default_factory=list)
    training: list[Chart] = field(default_factory=list)

    def write(self, folder: Path) -> Path:
        """Write the page and, if it has one, the list of issues. Returns the page's path."""
        if self.issues is not None:
            write_issues(folder / ISSUES, self.issues)
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
        )
        templates.filters["cell"] = format_cell
        plotly = Markup(files("plotly").joinpath("package_data/plotly.min.js").read_text(encoding="utf-8"))
        text = templates.get_template("page.html").render(
            page=self, advice=self.advice[:MOST_ADVICE], issues=(self.issues or [])[:MOST_ROWS], plotly=plotly
        )
        with atomic_write(folder / REPORT) as temporary:
            temporary.write_text(text, encoding="utf-8", errors="replace")
        log.info(f"Report: {(folder / REPORT).absolute()}")
        return (folder / REPORT).absolute()


@contextmanager
def spared(subject: str = "The report") -> Iterator[None]:
    """A fault in drawing never costs a run its results."""
    try:
        yield
    except Exception as error:
        log.warning(f"{subject} could not be written ({type(error).__name__}: {error}). The results are whole.")
        log.debug(f"{subject} failed.", exc_info=True)
