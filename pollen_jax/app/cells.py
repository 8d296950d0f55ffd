"""Saving what is typed into a cell. Each cell is taken or refused on its own."""

from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter

from pollen_jax.app.state import AppState
from pollen_jax.app.words import for_app
from pollen_jax.errors import InputError, explained
from pollen_jax.laboratory import details
from pollen_jax.laboratory.editing import kind_called, objective_called
from pollen_jax.laboratory.names import typed_name
from pollen_jax.laboratory.settings import ListedTaxon, Role, Settings
from pollen_jax.reports.sheets.dates import Order


class Cell(BaseModel):
    table: Literal["details", "by eye", "compare", "taxa", "models", "model microns", "laboratory"]
    row: str = ""
    column: str = ""
    value: str


class Cells(BaseModel):
    cells: list[Cell] = Field(max_length=10_000)


class Answer(BaseModel):
    value: str = ""  # as it is stored
    fault: str = ""


def save_cells(state: AppState, cells: list[Cell]) -> list[Answer]:
    dates = [cell.value for cell in cells if (cell.table, cell.column) == ("details", "date")]
    order, answers = state.lab.settings().dates or details.order_shown_by(dates), []
    for cell in cells:
        try:
            answers.append(Answer(value=_saved(state, cell, order)))
        except (InputError, OSError) as error:
            answers.append(Answer(fault=for_app(explained(error), state.lab.root)))
    return answers


def _saved(state: AppState, cell: Cell, order: Order | None) -> str:
    lab, text = state.lab, " ".join(cell.value.split())
    if len(text) > details.MOST_LETTERS:
        raise InputError(f"A cell may have {details.MOST_LETTERS} letters at most.")
    if cell.table not in ("details", "by eye", "compare"):
        with lab.changing() as settings:
            _set(settings, cell, text)
        return text
    settings = lab.settings()
    with lab.samples.changing(cell.row) as record:
        if cell.table == "details":
            record.details[cell.column] = text = details.tidied(
                record.kind, cell.column, text, order
            )
        elif cell.table == "compare":
            record.compare = "shares" if text == "shares" else "totals"
        else:  # The cell stands for every earlier name of its taxon.
            kept = record.by_eye.items()
            record.by_eye = {t: n for t, n in kept if settings.current_name(t) != cell.column}
            if text:
                text = str(record.by_eye.setdefault(cell.column, details.read_count(text)))
    state.reopened.add(cell.row)
    return text


def _set(settings: Settings, cell: Cell, text: str) -> None:
    match cell.table, cell.column:
        case "taxa", "group":
            settings.taxa.setdefault(cell.row, ListedTaxon()).group = text
        case "taxa", kind:
            role: Role = TypeAdapter(Role).validate_python(text)
            settings.taxa.setdefault(cell.row, ListedTaxon()).roles[kind_called(kind)] = role
        case "models", kind:
            settings.models[kind_called(kind)] = text
        case "model microns", _:
            settings.model_microns.pop(cell.row, None)
            if (objective := objective_called(text, settings)) and objective.microns_per_pixel:
                settings.model_microns[cell.row] = objective.microns_per_pixel
        case "laboratory", "laboratory":
            settings.laboratory = text
        case "laboratory", "person":
            settings.person = text and typed_name(text, "the person")
        case "laboratory", "dates":
            settings.dates = TypeAdapter(Order | None).validate_python(text or None)
        case "laboratory", "pictures":
            settings.pictures = bool(text)
        case _:
            raise InputError("There is no such setting.")
