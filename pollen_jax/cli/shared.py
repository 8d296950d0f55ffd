"""Options and output that several commands have."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

from cyclopts import Parameter
from rich.console import Console
from rich.table import Table

from pollen_jax.data.options import DataOptions
from pollen_jax.structures import PROGRAM_MADE

Reading = Annotated[DataOptions, Parameter(name="*", group="Reading and splitting the data")]
AS_GIVEN = DataOptions()
Json = Annotated[bool, Parameter(name="--json", negative=(), help="Print one JSON object.")]
Plugins = Annotated[
    tuple[str, ...],
    Parameter(
        help="A .py file or a module of yours that adds a loss or a backbone. May be repeated."
    ),
]
Flag = Annotated[bool, Parameter(negative=())]

stdout = Console(markup=False, emoji=False, highlight=False)


def load(plugins: Sequence[str]) -> None:
    if plugins:
        from pollen_jax.runs.plugins import load_plugins

        load_plugins(plugins)


def say(text: str) -> None:
    stdout.print(text, soft_wrap=True)


def print_json(content: Mapping[str, Any]) -> None:
    print(json.dumps(content, indent=1, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(shown, row))
    stdout.print(table)


def shown(value: Any) -> str:
    return "–" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def print_comparison(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(summary)
        return
    parts = {"": summary}
    if whole := summary["whole_split"]:
        parts = {
            "Without the images that share a slide or a field with training images. ": summary,
            "\nThe whole split, with those images. ": whole,
        }
    for title, part in parts.items():
        say(f"{title}{part['images']} images of {part['slides']} slides, {part['grains']} grains:")
        print_table(("model", "mAP50"), ((each["name"], each["map50"]) for each in part["models"]))
        say("")
        pairs = [
            (f"{p['b']} less {p['a']}", p["difference"], p["low"], p["high"]) for p in part["pairs"]
        ]
        print_table(("pair", "difference", "95 % from", "to"), pairs)
    say("The intervals cover the choice of test slides, and not that of a run's seed.")


def print_scores(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(summary)
        return
    counts = summary["counts"]
    print_table(
        ("taxon", "AP50", "labelled", "counted"),
        (
            (
                taxon,
                ap,
                *(counts["per_class"].get(taxon, {}).get(k, 0) for k in ("labelled", "counted")),
            )
            for taxon, ap in summary["per_class"].items()
        ),
    )
    say(f"\nmAP50 {shown(summary['map50'])} on {summary['images']} images")
    if whole := summary.get("whole_split"):
        say(
            f"That is without {len(summary['left_out'])} images that share a slide or a field of "
            f"view with training images. The whole split, as a published protocol has it, gives "
            f"mAP50 {shown(whole['map50'])} on {whole['images']} images."
        )
    if "accuracy" in summary:
        say(f"Accuracy {shown(summary['accuracy'])}")
    if origin := PROGRAM_MADE.get(summary.get("labels_from", "")):
        say(f"The labels are {origin}.")
    lines = {
        "COCO": summary["coco"],
        "Counts": {key: counts[key] for key in ("grains", "error", "indeterminate")},
        "Uncertainty": summary.get("uncertainty"),
        "Learnt s = log σ²": summary.get("log_var"),
        "Learnt σ²": summary.get("variance"),
    }
    for title, values in lines.items():
        if values:
            say(
                f"{title}: "
                + ", ".join(f"{k.replace('_', ' ')} {shown(v)}" for k, v in values.items())
            )
