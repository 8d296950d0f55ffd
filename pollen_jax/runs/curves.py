"""The figure of a run's progress."""

import math
from pathlib import Path
from typing import Any

from pollen_jax.plots import figure

_PANELS = {
    "Loss": {"class_loss": "class", "box_loss": "box", "namer_loss": "namer"},
    "Learnt s = log σ²": {"log_var_class": "class", "log_var_box": "box"},
    "Total loss": {"loss": "training", "val_loss": "validation"},
    "Validation mAP50": {"val_map50": ""},
}


def draw_curves(metrics: list[dict[str, Any]], path: Path) -> None:
    panels = {
        title: keys
        for title, keys in _PANELS.items()
        if any(line.get(key) is not None for line in metrics for key in keys)
    }
    if not panels:
        return
    with figure(path, 3.6 * len(panels), 3) as drawn:
        for axes, (title, keys) in zip(
            drawn.subplots(1, len(panels), squeeze=False)[0], panels.items(), strict=True
        ):
            for key, label in keys.items():
                if not (lines := [line for line in metrics if key in line]):
                    continue
                values = [math.nan if line[key] is None else line[key] for line in lines]
                axes.plot(
                    [line["step"] for line in lines],
                    values,
                    ".-" if len(lines) < 30 else "-",
                    label=label,
                )
            axes.set(title=title, xlabel="step", xlim=(0, None))
            axes.grid(alpha=0.3)
            if len(keys) > 1:
                axes.legend()
