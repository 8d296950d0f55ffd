"""The steps that a job can have, and steps.json, in which a job's process gets them.

Every path in a step is relative to the working folder.
"""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pollen_jax.errors import InputError
from pollen_jax.files import read_json, require_format, write_json

FORMAT = 1
REVIEW = "review"  # as a `source`: the grains that the user has named, in place of a folder


class _Step(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    input_digest: str = ""  # of what it reads, which tells later whether its result is out of date


class DemoStep(_Step):
    task: Literal["demo"] = "demo"


class CheckStep(_Step):
    task: Literal["check"] = "check"
    source: str


class CountingStep(_Step):
    out: str
    microns_per_pixel: float | None = None
    stack_pattern: str | None = None


class FindStep(CountingStep):
    task: Literal["find"] = "find"
    diameter: float | None = None


class PredictStep(CountingStep):
    task: Literal["predict"] = "predict"
    run: str
    scale: float | None = None


class LearningStep(_Step):
    source: str  # a folder of examples, or REVIEW
    count: str | None = None  # with REVIEW, the folder of predictions that was reviewed
    out: str


class TrainStep(LearningStep):
    task: Literal["train"] = "train"
    recipe: str  # the name of one of ours, or the path of the user's


class TeachStep(LearningStep):
    task: Literal["teach"] = "teach"
    run: str | None = None  # None for the general finder


class ReportStep(_Step):
    task: Literal["report"] = "report"
    count: str  # the folder of predictions


Step = DemoStep | CheckStep | FindStep | PredictStep | TrainStep | TeachStep | ReportStep


class _StoredStep(BaseModel):
    """A step as steps.json lays it out."""

    task: str
    arguments: dict[str, str | float] = {}
    stamp: str = ""


class _StoredSpec(BaseModel):
    format: int = FORMAT
    title: str
    steps: list[_StoredStep]


class JobSpec(BaseModel):
    title: str
    steps: list[Annotated[Step, Field(discriminator="task")]]

    @property
    def reads_decisions(self) -> bool:
        return any(isinstance(s, LearningStep | ReportStep) and s.count for s in self.steps)

    @classmethod
    def read(cls, path: Path) -> Self:
        require_format(content := read_json(path), FORMAT, path)
        try:
            stored = _StoredSpec.model_validate(content)
            steps = [{**s.arguments, "task": s.task, "input_digest": s.stamp} for s in stored.steps]
            return cls.model_validate({"title": stored.title, "steps": steps})
        except ValidationError as error:
            raise InputError(f"{path} is damaged. Move its folder away.") from error

    def write(self, path: Path) -> None:
        steps = [
            _StoredStep(
                task=step.task,
                arguments=step.model_dump(exclude={"task", "input_digest"}, exclude_none=True),
                stamp=step.input_digest,
            )
            for step in self.steps
        ]
        write_json(path, _StoredSpec(title=self.title, steps=steps).model_dump())
