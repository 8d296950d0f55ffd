"""The figures of an evaluation."""

import math
from pathlib import Path

import numpy as np

from pollen_jax.evaluation.counts import Confusion
from pollen_jax.evaluation.precision import Curve
from pollen_jax.evaluation.uncertainty import INTERVAL_LEVEL, INTERVAL_SIGMAS, Outcomes
from pollen_jax.plots import GREY, figure
from pollen_jax.structures import INDETERMINATE

MOST_PANELS = 60
MOST_NUMBERED_TAXA = 60


def draw_precision(curves: dict[str, Curve], path: Path) -> None:
    """A panel for each taxon, the weakest first."""
    taxa = sorted(curves, key=lambda taxon: curves[taxon].average_precision)[:MOST_PANELS]
    columns = min(len(taxa), 6)
    rows = math.ceil(len(taxa) / columns)
    # Placed by hand: laying dozens of panels out takes longer than scoring them.
    with figure(path, 2 * columns + 1, 1.7 * rows + 0.9, layout=None) as drawn:
        width, height = drawn.get_size_inches()
        drawn.subplots_adjust(
            0.7 / width, 0.6 / height, 1 - 0.2 / width, 1 - 0.5 / height, 0.25, 0.65
        )
        for index, taxon in enumerate(taxa):
            axes, curve = drawn.add_subplot(rows, columns, index + 1), curves[taxon]
            if len(curve.recall):
                recall, precision = np.r_[0, curve.recall], np.r_[curve.envelope[0], curve.envelope]
                axes.step(recall, precision, where="pre")
                axes.fill_between(recall, precision, step="pre", alpha=0.15)
            axes.set(xlim=(0, 1.02), ylim=(0, 1.05), xticks=(0, 0.5, 1), yticks=(0, 0.5, 1))
            axes.set_title(f"{taxon[:26]}\nAP50 {curve.average_precision:.3f}", fontsize=9, y=1)
        drawn.supxlabel("recall")
        drawn.supylabel("precision", x=0.1 / width)


def confusion_table(cells: Confusion) -> tuple[list[str], list[str], np.ndarray]:
    """Names of the rows (labels), names of the columns (detections), and the counts."""
    rows = sorted({truth for truth, _ in cells if truth})
    others = {found for _, found in cells if found} - set(rows)
    columns = [*rows, *sorted(others, key=lambda taxon: (taxon == INDETERMINATE, taxon))]
    counts = np.array(
        [[cells[truth, found] for found in (*columns, None)] for truth in (*rows, None)]
    )
    return [*rows, "(no label)"], [*columns, "(missed)"], counts


def draw_confusion(cells: Confusion, path: Path) -> None:
    rows, columns, counts = confusion_table(cells)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(min=1)
    shares[-1] = counts[-1] / counts.sum(axis=0).clip(min=1)  # of what was found as that taxon
    with figure(path, 3 + 0.32 * len(columns), 2.6 + 0.32 * len(rows)) as drawn:
        axes = drawn.subplots()
        axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(
            range(len(columns)), columns, rotation=45, ha="right", rotation_mode="anchor"
        )
        axes.set_yticks(range(len(rows)), rows)
        axes.set(xlabel="counted as", ylabel="labelled as", title="Grains")
        for y, x in np.argwhere(counts) if len(rows) <= MOST_NUMBERED_TAXA else ():
            colour = "white" if shares[y, x] > 0.35 else "black"
            axes.text(
                x, y, counts[y, x], ha="center", va="center", color=colour, size=7, in_layout=False
            )


def draw_uncertainty(outcomes: Outcomes, path: Path) -> None:
    with figure(path, 11, 3.5) as drawn:
        reliability, coverage, aside = drawn.subplots(1, 3)
        scores, right, counts = zip(*outcomes.reliability(), strict=True)
        reliability.plot((0, 1), (0, 1), "--", color=GREY)
        reliability.scatter(scores, right, 15 + 250 * np.array(counts) / sum(counts), clip_on=False)
        for x, y, count in zip(scores, right, counts, strict=True):
            reliability.annotate(
                count, (x, y), (0, -17), textcoords="offset points", ha="center", size=7
            )
        reliability.set(
            title="Reliability, with the grains in each bin", xlabel="score", ylabel="share right"
        )
        reliability.set(xlim=(0, 1.03), ylim=(-0.1, 1.05))

        widths = np.linspace(0, 3, 60)
        errors = np.sort(outcomes.edge_errors, axis=None)
        coverage.plot(
            widths, [math.erf(w / math.sqrt(2)) for w in widths], "--", color=GREY, label="normal"
        )
        coverage.plot(
            widths, np.searchsorted(errors, widths) / max(len(errors), 1), label="measured"
        )
        coverage.plot(INTERVAL_SIGMAS, INTERVAL_LEVEL, "+", color="black", label="90 % interval")
        coverage.set(
            title="Box intervals", xlabel="half width, in σ", ylabel="share of edges inside"
        )
        coverage.legend(loc="lower right")

        shares, accuracy = outcomes.accuracy_by_share_set_aside()
        aside.plot(100 * shares[shares <= 0.5], 100 * accuracy[shares <= 0.5])
        aside.set(
            title="Setting aside the least sure",
            xlabel="grains set aside, %",
            ylabel="right taxa in the rest, %",
        )
