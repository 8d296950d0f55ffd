"""The steps that a job can have, and steps.json, in which a job's process gets them."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from pollen_jax.laboratory.stored import Stored
from pollen_jax.reports.options import Kind

REVIEW = "review"  # as a `source`: the grains that people have named, in place of a folder


class _Step(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class DemoStep(_Step):
    task: Literal["demo"] = "demo"


class InspectStep(_Step):
    task: Literal["inspect"] = "inspect"
    source: str
    listing: str  # a digest of its files, which tells later whether the result still holds


class CountStep(_Step):
    task: Literal["count"] = "count"
    sample: str  # its id
    model: str


class LearningStep(_Step):
    source: str  # a folder of examples, relative to the working folder, or REVIEW
    out: str  # the new run's name
    kind: Kind | None = None  # whose new samples it will count
    microns_per_pixel: float | None = None  # of the images that it learns from
    samples: tuple[str, ...] = ()  # with REVIEW, their ids
    journal_end: int = 0  # and how many bytes of decisions there were


class TrainStep(LearningStep):
    task: Literal["train"] = "train"
    recipe: str  # the name of one of ours, or the path of the user's


class TeachStep(LearningStep):
    task: Literal["teach"] = "teach"
    model: str


Step = DemoStep | InspectStep | CountStep | TrainStep | TeachStep


class JobSpec(Stored):
    format: int = 2
    title: str
    steps: list[Annotated[Step, Field(discriminator="task")]]

    def sample_ids(self) -> set[str]:
        """Of those that it reads."""
        counted = {step.sample for step in self.steps if isinstance(step, CountStep)}
        return counted.union(*(s.samples for s in self.steps if isinstance(s, LearningStep)))
