"""An experiment's tables as CSV, Markdown and LaTeX."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pollen_jax.evaluation.comparison import Interval
from pollen_jax.files import write_text
from pollen_jax.reports import spreadsheets
from pollen_jax.reports.experiment_tables import ExperimentTable, Spread

_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "*": "{*}"},
    **{"±": r"$\pm$", "σ": r"$\sigma$", "²": "$^2$", "–": "--", "−": "$-$"},
}


def write_tables(tables: Sequence[ExperimentTable], folder: Path) -> None:
    folder.mkdir()
    for table in tables:
        cells = [table.header, *([_shown(cell) for cell in row] for row in table.rows)]
        write_text(folder / f"{table.name}.md", _markdown(table.caption, cells))
        write_text(folder / f"{table.name}.tex", _latex(table.caption, cells))
        spreadsheets.write_guarded_csv(folder / f"{table.name}.csv", _long_form(table))


def _shown(cell: Any) -> str:
    if isinstance(cell, Spread):
        text = " ± ".join(f"{part:z.{cell.decimals}f}" for part in cell[:2] if part is not None)
    elif isinstance(cell, Interval):
        text = f"{cell.value:z.2f}" + (
            "" if cell.low is None else f" ({cell.low:.2f} to {cell.high:.2f})"
        )
    else:
        return cell or "–"
    return text.replace("-", "−")


def _markdown(caption: str, cells: list[list[str]]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*|<>\[\]&$~]|\b_|_\b", r"\\\g<0>", text)

    lines = [f"| {' | '.join(map(escaped, row))} |" for row in cells]
    return "\n".join(
        [escaped(caption), "", lines[0], "|---|" + "--:|" * (len(cells[0]) - 1), *lines[1:], ""]
    )


def _latex(caption: str, cells: list[list[str]]) -> str:
    """Needs the package booktabs."""

    def escaped(text: str) -> str:
        return text.translate(str.maketrans(_LATEX))

    lines = [f"{' & '.join(map(escaped, row))} \\\\" for row in cells]
    head = [
        r"\begin{table}",
        rf"\caption{{{escaped(caption)}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}",
    ]
    body = [r"\toprule", lines[0], r"\midrule", *lines[1:], r"\bottomrule"]
    return "\n".join([*head, *body, r"\end{tabular}", r"\end{table}", ""])


def _long_form(table: ExperimentTable) -> list[list[Any]]:
    """One number to a cell, for programs."""
    rows: list[list[Any]] = [["row", "column", "value", "sd", "low", "high", "note", "n"]]
    for title, *cells in table.rows:
        for column, cell in zip(table.header[1:], cells, strict=True):
            numbers: Sequence[Any] = (cell, None, None, None)
            if isinstance(cell, Spread):
                numbers = (cell.mean, cell.sd, None, None)
            elif isinstance(cell, Interval):
                numbers = (cell.value, None, cell.low, cell.high)
            note = table.caption if len(rows) == 1 else None
            rows.append([title, column, *numbers, note, getattr(cell, "n", None)])
    return rows
