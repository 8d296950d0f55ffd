"""Renaming, merging and ignoring classes, and POLLEN20L-det's taxa."""

from dataclasses import replace
from pathlib import Path

from pollen_jax.data.labels.reader import clean_name
from pollen_jax.data.problems import Problems
from pollen_jax.data.tables import CLASS_HEADINGS, read_pairs
from pollen_jax.errors import InputError, did_you_mean, some_of
from pollen_jax.structures import Box, LabelledSet

EVERY_OTHER = "*"
IGNORE = "ignore"  # neither grain nor background
BACKGROUND = "background"  # as if it had no box

# In the order of the data set's ids. Its files use the common names; the paper uses the Latin.
LATIN_NAMES = {
    "buckwheat": "Fagopyrum esculentum",
    "clover": "Trifolium hybridum",
    "angelica": "Angelica sylvestris",
    "angelica_garden": "Angelica archangelica",
    "willow": "Salix",
    "hill_mustard": "Bunias orientalis",
    "linden": "Tilia",
    "meadow_pink": "Sabatia campestris",
    "alder": "Alnus",
    "birch": "Betula",
    "fireweed": "Chamaenerion angustifolium",
    "nettle": "Urtica",
    "pigweed": "Chenopodiaceae",
    "plantain": "Plantago",
    "sorrel": "Rumex",
    "grass": "Poaceae",
    "pine": "Pinus",
    "maple": "Acer",
    "hazel": "Corylus",
    "mugwort": "Artemisia",
}
_HONEY = (
    "buckwheat",
    "clover",
    "angelica",
    "angelica_garden",
    "hill_mustard",
    "linden",
    "meadow_pink",
    "fireweed",
)
SUBSETS = {
    "pollen20l": tuple(LATIN_NAMES),
    "pollen13l": tuple(name for name in LATIN_NAMES if name not in _HONEY or name == "linden"),
    "honey8": _HONEY,
}


def read_taxon_table(
    path: Path, classes: tuple[str, ...], encoding: str | None, problems: Problems
) -> dict[str, str]:
    """class → taxon, IGNORE or BACKGROUND"""
    columns = {
        "class": (*CLASS_HEADINGS, "from", "old", "name"),
        "taxon": ("to", "new", "rename", "newname"),
    }
    table: dict[str, str] = {}
    for origin, class_, taxon in read_pairs(path, columns, encoding):
        class_, taxon = clean_name(class_), clean_name(taxon)
        taxon = taxon.lower() if taxon.lower() in (IGNORE, BACKGROUND) else taxon
        if not class_ or not taxon:
            problems.refuse(f"{origin}: give a class, then a taxon, '{IGNORE}' or '{BACKGROUND}'.")
        elif table.setdefault(class_, taxon) != taxon:
            problems.refuse(
                f"{origin}: '{class_}' already becomes '{table[class_]}'. Keep one row."
            )
        elif class_ not in (*classes, EVERY_OTHER):
            problems.warn(
                f"{origin}: the data has no class '{class_}'. {did_you_mean(class_, classes)}"
            )
    if not table and not problems.errors:
        problems.refuse(f"{path} lists no class under its header. Fill it in, or leave out --taxa.")
    return table


def with_table(data: LabelledSet, table: dict[str, str]) -> LabelledSet:
    def target(class_: str) -> str:
        return table.get(class_, table.get(EVERY_OTHER, class_))

    def relabelled(box: Box) -> Box:
        if box.role == "ignored" or target(box.taxon) == IGNORE:
            return box._replace(role="ignored")
        return box._replace(taxon=target(box.taxon))

    images = [
        replace(i, boxes=tuple(relabelled(b) for b in i.boxes if target(b.taxon) != BACKGROUND))
        for i in data.images
    ]
    taxa = dict.fromkeys(t for t in map(target, data.taxa) if t not in (IGNORE, BACKGROUND))
    relabelling = replace(data.relabelling, table=table)
    return replace(data, images=tuple(images), taxa=tuple(taxa), relabelling=relabelling)


def with_subset(data: LabelledSet, subset: str) -> LabelledSet:
    """Keep the images that are empty or hold one of its taxa, and ignore other grains there."""
    taxa = SUBSETS[subset]
    if unknown := [t for t, count in data.grain_counts().items() if count and t not in LATIN_NAMES]:
        raise InputError(
            f"The subset {subset} is for POLLEN20L-det, which has no class {some_of(unknown)}. "
            "To choose among your own classes, use a --taxa table."
        )
    images = [
        replace(
            i, boxes=tuple(b if b.taxon in taxa else b._replace(role="ignored") for b in i.boxes)
        )
        for i in data.images
    ]
    if not any(image.grains for image in images):
        raise InputError(f"No image holds a grain of the subset {subset} ({', '.join(taxa)}).")
    kept = tuple(image for image in images if image.grains or not image.boxes)
    return replace(
        data, images=kept, taxa=taxa, relabelling=replace(data.relabelling, subset=subset)
    )
