"""What holds for the whole laboratory: its objectives, its models and its list of taxa."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel, Field

from pollen_jax.errors import InputError
from pollen_jax.laboratory.names import folded, natural, typed_name
from pollen_jax.laboratory.stored import Stored
from pollen_jax.reports.options import Kind
from pollen_jax.reports.sheets.dates import Order
from pollen_jax.reports.sheets.taxa import Taxon
from pollen_jax.reports.tallies import POLLEN_SUM
from pollen_jax.structures import INDETERMINATE

Role = Literal["sum", "outside", "marker", "debris"]


class Objective(BaseModel):
    name: str
    microns_per_pixel: float = Field(ge=0, lt=100)  # 0 is unknown, whatever the files state
    image_size: tuple[int, int] | None = None  # of the photograph that it was measured on


class ListedTaxon(BaseModel):
    # By kind of sample, since grass is in the sum of air, but gives a honey no nectar.
    roles: dict[Kind, Role] = {}
    group: str = ""


class Settings(Stored):
    """app.json"""

    format: int = 2
    laboratory: str = ""
    person: str = ""  # who has last given their name
    dates: Order | None = None  # how to read 05/06/2026
    pictures: bool = True  # of typical grains, on a report's page
    kind: Kind = "counts"  # of the samples that were added last
    objective: str = ""  # likewise
    objectives: dict[str, Objective] = {}
    models: dict[Kind, str] = {}  # the run that counts new samples, or "" for the general finder
    model_microns: dict[str, float] = {}  # by run, where its training files stated none
    taxa: dict[str, ListedTaxon] = {}
    renamed: dict[str, str] = {}  # an earlier name → the next one, which may be renamed too

    def current_name(self, name: str) -> str:
        for _ in self.renamed:  # A bound, in case the file was edited into a ring.
            if name not in self.renamed:
                break
            name = self.renamed[name]
        return name

    def current_names(self) -> dict[str, str]:
        return {name: self.current_name(name) for name in self.renamed}

    def listed_taxa(self) -> list[str]:
        return sorted(self.taxa.keys() - self.renamed.keys(), key=natural)

    def taxon(self, name: str, kind: Kind) -> Taxon:
        listed = self.taxa.get(self.current_name(name), ListedTaxon())
        return Taxon(listed.roles.get(kind, "sum"), listed.group)

    def unlisted(self, names: Iterable[str]) -> set[str]:
        return set(names) - self.taxa.keys() - {INDETERMINATE, ""}

    def add_taxon(self, text: str) -> None:
        if (name := self._spelt(text)) in self.taxa or name == INDETERMINATE:
            now = f", as {self.current_name(name)}" if name in self.renamed else ""
            raise InputError(f"{name} is in the list already{now}.")
        self.taxa[name] = ListedTaxon()

    def rename_taxon(self, old: str, text: str) -> None:
        """If another taxon has the new name, the two are merged, and its roles hold."""
        if old not in self.listed_taxa():
            raise InputError(f"{old} is not in the list any more. Reload the page.")
        typed = typed_name(text, "the taxon")
        new = typed if folded(typed) == folded(old) else self._spelt(typed)
        if new in (old, INDETERMINATE):
            raise InputError(f"{old} cannot be renamed to {new}.")
        if new in self.renamed and self.current_name(new) != old:
            raise InputError(f"{new} is an earlier name of {self.current_name(new)}.")
        if self.renamed.pop(new, None) or new not in self.taxa:
            self.taxa[new] = self.taxa[old].model_copy(deep=True)
        self.renamed[old] = new

    def _spelt(self, text: str) -> str:
        """As the list spells it, if it has that name."""
        if folded(name := typed_name(text, "the taxon")) in (POLLEN_SUM, "not a grain"):
            raise InputError(f"A taxon cannot be called '{name}'.")
        alike = (known for known in (*self.taxa, INDETERMINATE) if folded(known) == folded(name))
        return name if name in self.taxa else next(alike, name)
