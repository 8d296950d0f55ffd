"""What a job's process tells the server, and events.jsonl, to which it appends that."""

import json
import time
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

EndState = Literal["done", "failed", "cancelled"]


class Fault(NamedTuple):
    file: str  # empty if the fault is not one file's
    text: str


class Started(BaseModel):
    """Once for each attempt at the job."""

    kind: Literal["start"] = "start"


class Progress(BaseModel):
    kind: Literal["progress"] = "progress"
    text: str
    done: int = 0
    total: int = 0  # 0 if it is not known
    seconds_left: int | None = None


class Warned(BaseModel):
    kind: Literal["warning"] = "warning"
    text: str


class _WithMessages(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    messages: list[str] = Field(default=[], validation_alias="said", serialization_alias="said")


class StepResult(_WithMessages):
    kind: Literal["result"] = "result"
    faults: list[Fault] = []


class Ended(_WithMessages):
    """Its messages give the cause of a failure."""

    kind: Literal["end"] = "end"
    state: EndState


Event = Started | Progress | Warned | StepResult | Ended
_EVENT: TypeAdapter[Event] = TypeAdapter(Annotated[Event, Field(discriminator="kind")])


def append_event(path: Path, event: Event) -> None:
    content = {"kind": event.kind, "time": round(time.time(), 1)} | event.model_dump(by_alias=True)
    # Each begins a new line, since a kill may have cut the last one short.
    with path.open("a", encoding="utf-8") as file:
        file.write("\n" + json.dumps(content))


def read_events(path: Path) -> list[Event]:
    """Leaves out a line that was cut short."""
    events = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            events.append(_EVENT.validate_python(json.loads(line)))
        except ValueError:
            continue
    return events
