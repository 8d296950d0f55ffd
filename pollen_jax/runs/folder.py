"""What a run folder holds. docs/formats.md describes each file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import safetensors.numpy
from pydantic import ValidationError

from pollen_jax.config import Config, load_config
from pollen_jax.errors import InputError, some_of
from pollen_jax.files import read_json, read_text, replacing, require_format, write_json, write_text
from pollen_jax.runs.checkpoints import Checkpoint, Checkpoints
from pollen_jax.runs.migration import upgraded_config, upgraded_info
from pollen_jax.runs.records import FORMAT, RunInfo

VIT_FILE = "features.safetensors"
BATCH_PICTURE = "batch.jpg"


@dataclass
class Run:
    path: Path
    config: Config
    info: RunInfo

    @classmethod
    def open(cls, path: Path) -> Self:
        if not (path / "run.json").is_file():
            raise InputError(
                f"{path} is no run folder: it has no run.json. `train --out` makes one."
            )
        content = read_json(path / "run.json")
        require_format(content, FORMAT, path / "run.json")
        try:
            info = RunInfo.model_validate(content)
        except ValidationError as error:
            raise InputError(f"{path / 'run.json'} is damaged: {error}") from error
        config = upgraded_config(load_config(path / "config.yaml"), info)
        return cls(path, config, upgraded_info(info))

    def __fspath__(self) -> str:
        return str(self.path)

    def write(self) -> None:
        # run.json comes first: it marks the other files as ours.
        write_json(self.path / "run.json", self.info.model_dump(mode="json"))
        write_text(self.path / "config.yaml", self.config.to_yaml())

    def vit(self) -> dict[str, np.ndarray] | None:
        """The frozen ViT's weights, if the run has one."""
        if not self.info.has_vit:
            return None
        try:
            stored = safetensors.numpy.load_file(self.path / VIT_FILE)
        except (safetensors.SafetensorError, OSError) as error:
            raise InputError(
                f"{self.path / VIT_FILE} is missing or damaged ({error}). Copy the whole run again."
            ) from error
        return {path: weight.astype(np.float32) for path, weight in stored.items()}

    def write_vit(self, weights: dict[str, np.ndarray]) -> None:
        halves = {path: np.ascontiguousarray(w, np.float16) for path, w in weights.items()}
        with replacing(self.path / VIT_FILE) as draft:
            draft.write_bytes(safetensors.numpy.save(halves))

    def checkpoints(self, which: Literal["best", "latest", "kept"]) -> Checkpoints:
        return Checkpoints(self.path / "checkpoints" / which, keeps_all=which == "kept")

    def checkpoint(self, which: str | int = "best") -> Checkpoint:
        """`best`, `latest` or a step. Until a run has been validated, its latest is its best."""
        if which not in ("best", "latest"):
            return self._checkpoint_at(which)
        best = self.checkpoints("best").newest() if which == "best" else None
        found = best or self.checkpoints("latest").newest()
        if found is None:
            raise InputError(f"{self.path} holds no checkpoint. Run its `train` command again.")
        return found

    def _checkpoint_at(self, step: str | int) -> Checkpoint:
        series = [self.checkpoints("kept"), self.checkpoints("best"), self.checkpoints("latest")]
        for checkpoints in series:
            if step in checkpoints.steps():
                return checkpoints.at(int(step))
        steps = sorted({own for checkpoints in series for own in checkpoints.steps()})
        raise InputError(
            f"{self.path} has no checkpoint '{step}'. Choose best, latest or one of these steps: "
            f"{some_of(list(map(str, steps)), 30)}. train.keep_every has a run keep more."
        )

    def metrics(self) -> list[dict[str, Any]]:
        """Without a last line that a kill cut short."""
        path = self.path / "metrics.jsonl"
        lines = read_text(path).split("\n")[:-1] if path.exists() else []
        try:
            return [json.loads(line) for line in lines if line.strip()]
        except json.JSONDecodeError as error:
            raise InputError(f"{path} is damaged ({error}). Remove the broken line.") from error

    def log(self, line: dict[str, Any]) -> None:
        with (self.path / "metrics.jsonl").open("a", encoding="utf-8") as file:
            file.write(json.dumps(line, allow_nan=False) + "\n")

    def forget_metrics_after(self, step: int) -> None:
        lines = [json.dumps(line) + "\n" for line in self.metrics() if line["step"] <= step]
        write_text(self.path / "metrics.jsonl", "".join(lines))
