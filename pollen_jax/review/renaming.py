"""A count and its decisions under other names for their taxa. What is stored keeps its names."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pollen_jax.review.decisions import Decision
from pollen_jax.review.loading import LoadedPredictions
from pollen_jax.review.review_set import ReviewSet


def renamed_count(loaded: LoadedPredictions, names: Mapping[str, str]) -> LoadedPredictions:
    """`names` are old → new. Taxa that get one name are merged."""
    found, predictions = loaded.detections, loaded.predictions
    if names.keys().isdisjoint(found.taxa):
        return loaded

    def new(name: str) -> str:
        return names.get(name, name)

    taxa = tuple(dict.fromkeys(map(new, found.taxa)))
    merging = np.array([[new(old) == taxon for taxon in taxa] for old in found.taxa], float)
    items = [
        item._replace(taxon=item.taxon and new(item.taxon), suggestion=new(item.suggestion))
        for item in loaded.review_set.items
    ]
    review_set = ReviewSet(loaded.review_set.images, items)
    review_set.digest = loaded.review_set.digest  # so that its decisions still name its items
    taught = Counter[str]()
    for name, examples in predictions.taught.items():
        taught[new(name)] += examples
    described = {
        "taxa": taxa,
        "taxon_thresholds": {new(t): value for t, value in predictions.taxon_thresholds.items()},
        "taught": dict(taught),
        # The model's errors were measured for the old taxa.
        **{"validation": None, "validation_applies": False, "expected_error": None},
    }
    return replace(
        loaded,
        predictions=predictions.model_copy(update=described),
        review_set=review_set,
        detections=replace(
            found,
            labels=np.array([new(label) for label in found.labels], object),
            probabilities=found.probabilities @ merging,
            taxa=taxa,
        ),
    )


def renamed_decision(decision: Decision, names: Mapping[str, str]) -> Decision:
    if draw := decision.draw:
        strata = [s.model_copy(update={"taxon": names.get(s.taxon, s.taxon)}) for s in draw.strata]
        outside = [names.get(taxon, taxon) for taxon in draw.outside]
        draw = draw.model_copy(update={"strata": strata, "outside": outside})
        return decision.model_copy(update={"draw": draw})
    if decision.taxon in names:
        return decision.model_copy(update={"taxon": names[decision.taxon]})
    return decision
