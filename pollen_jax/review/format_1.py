"""Decisions from a file of format 1. page/format_1.js gives them the same ids."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

from pollen_jax.errors import InputError
from pollen_jax.review.decisions import Decision, Format1
from pollen_jax.review.subject import Subject

PREFIX = "format 1 "


def from_format_1(old: Format1, subject: Subject, path: Path) -> list[Decision]:
    if old.subject != subject.count:
        raise InputError(
            f"{path} was saved for other grains than these. Use it with the results that its page "
            "showed."
        )
    named = {*old.checked_images, *(grain.image for grain in old.added)}
    if not named <= subject.by_name.keys() or not old.taxa.keys() <= set(range(len(subject.items))):
        raise InputError(
            f"{path} names a grain or an image that does not exist. Save it from the page again."
        )

    def decision(image: str, about: str, verdict: Any, box: Any, taxon: str) -> Decision:
        return Decision(
            id=f"{PREFIX}{subject.count}|{about or image}|{verdict}|{taxon}",
            time=0,
            count=subject.count,
            image=image,
            digest=subject.by_name[image].digest,
            about=about,
            verdict=verdict,
            box=box,
            taxon=taxon,
            apart=about.startswith("drawn"),
        )

    made, places = [], Counter[str]()
    for number, taxon in old.taxa.items():
        item, verdict = subject.items[number], "grain" if taxon else "no grain"
        made.append(decision(item.image, str(number), verdict, item.box, taxon or item.taxon or ""))
    for grain in old.added:
        place = ",".join([grain.image, *(str(math.floor(edge)) for edge in grain.box)])
        places[place] += 1
        made.append(
            decision(grain.image, f"drawn {place} {places[place]}", "grain", grain.box, grain.taxon)
        )
    for name in old.checked_images:
        made.append(decision(name, "", "checked", subject.by_name[name].region, ""))
    return made
