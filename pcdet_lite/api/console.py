"""Print reports."""

import rich.box
import rich.table
from rich.console import Console

from pcdet_lite.metrics.report import Report, Table, format_cell


def print_report(report: Report) -> None:
    # Class names are the user's text, not markup.
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    for table in report.tables:
        console.print(f"\n{table.title}", style="bold", soft_wrap=True)
        console.print(_rendered(table))
    for note in report.notes:
        console.print(note, soft_wrap=True)


def _rendered(table: Table) -> rich.table.Table:
    rendered = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, column in enumerate(table.columns):
        textual = all(isinstance(row[index], str) for row in table.rows)
        rendered.add_column(column, justify="left" if textual else "right", overflow="fold")
    for row in table.rows:
        rendered.add_row(*map(format_cell, row))
    return rendered
