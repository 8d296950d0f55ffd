"""Renaming the unreviewed boxes from a person's answers, and choosing the boxes that teach most."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from pollen_jax.detection import examples
from pollen_jax.detection.calibration import SURE_TAXON
from pollen_jax.review.loading import LoadedPredictions
from pollen_jax.review.outcome import Outcome
from pollen_jax.structures import INDETERMINATE, NO_GRAIN, Floats, Ints

MOST_EXAMPLES = 1000  # in a fit, so that an answer takes no longer as the answers grow
# Some boxes hold the classifier to the count's own names, together as much as so many answers. Or
# the first answer would rename everything that is only a little like it.
ANCHORS, ANCHORS_WEIGHT = 200, 30
SAME_LOOK = 0.45  # An anchor this near to a corrected box shares its mistake.
FAR_SHARE = 0.2  # of the questions go to the boxes that are least like any answered one
ALIKE = 0.7  # Two boxes this near teach the same, so they are not asked about together.
MOST_CLUSTERED, CLUSTERING_ROUNDS = 3000, 10


@dataclass(frozen=True, eq=False)
class Names:
    """The model's word on each item, as columns. It does not include the person's own."""

    classes: tuple[str, ...]  # NO_GRAIN, and then the taxa
    chosen: Ints  # [N] a place in `choices`
    probabilities: Floats  # [N, classes]
    novelty: Floats  # [N] above 1 for a box that is unlike all that the model has learnt from
    is_learnt: bool = True  # from answers, and not just the count's own

    @property
    def choices(self) -> tuple[str, ...]:
        return (*self.classes, INDETERMINATE)

    @functools.cached_property
    def labels(self) -> np.ndarray:
        return np.array(self.choices, object)[self.chosen]

    @functools.cached_property
    def ranked(self) -> tuple[Ints, Floats]:
        """[2, N] The two likeliest taxa's places in `classes`, or 0, and their probabilities."""
        left, rows = self.probabilities.copy(), np.arange(len(self.chosen))
        left[:, 0], places, values = 0, [], []
        for _ in range(2):
            places.append(left.argmax(axis=1))
            values.append(left[rows, places[-1]])
            left[rows, places[-1]] = 0
        return np.array(places), np.array(values)

    @functools.cached_property
    def doubts(self) -> Floats:
        """[N] The probability that a person would answer otherwise."""
        likeliest = np.maximum(self.probabilities[:, 0], self.ranked[1][0])
        return np.where(self.chosen == len(self.classes), 1, 1 - likeliest)

    @property
    def margins(self) -> Floats:
        """[N] Between the two likeliest answers."""
        _, second, first = np.sort([self.probabilities[:, 0], *self.ranked[1]], axis=0)
        return first - second

    @property
    def suggestions(self) -> Ints:
        """[N] The place of the likeliest taxon other than its label, or 0."""
        first, second = self.ranked[0]
        return np.where(first == self.chosen, second, first)


class Learner:
    """Its names follow from the count and the decisions alone, whatever came before."""

    def __init__(self, loaded: LoadedPredictions) -> None:
        found, predictions = loaded.detections, loaded.predictions
        self.found_labels, self.embeddings = found.labels, loaded.embeddings
        self.taxa = tuple(taxon for taxon in found.taxa if taxon != INDETERMINATE)
        self.probabilities = found.probabilities[:, np.array(found.taxa) != INDETERMINATE]
        # Shifted so that the count's own thresholds lie at a half.
        limits = [predictions.taxon_thresholds.get(t, predictions.threshold) for t in found.taxa]
        own_limits = (
            np.clip(limits, 0.01, 0.99)[found.probabilities.argmax(axis=1)] if limits else 1
        )
        self.grain_probabilities = expit(logit(found.grain_probabilities) - logit(own_limits))
        self.strangeness = np.nan_to_num(found.strangeness) + (0 if self.taxa else np.inf)
        self._priors = functools.lru_cache(1)(
            functools.partial(examples.prior_logits, self.grain_probabilities, self.probabilities)
        )
        if self.embeddings is not None:
            self.features = examples.features(
                self.embeddings, found.boxes, self.grain_probabilities
            )

    @property
    def can_learn(self) -> bool:
        return self.embeddings is not None

    def names(self, outcome: Outcome) -> Names:
        numbers, answered = self._examples(outcome)
        classes = (NO_GRAIN, *self.taxa, *sorted({*answered} - {NO_GRAIN, *self.taxa}))
        if self.embeddings is None or not answered:
            probabilities = _joined(self.grain_probabilities, self.probabilities)
            places = {name: place for place, name in enumerate(classes)}
            chosen = np.array([places.get(name, len(classes)) for name in self.found_labels], int)
            return Names(classes, chosen, probabilities, self.strangeness, is_learnt=False)

        # Until a taxon is named, there is only a grain of no taxon.
        priors = self._priors(max(1, len(classes) - 1))
        targets = np.array([classes.index(name) for name in answered])
        kept = examples.within_limit(targets, MOST_EXAMPLES)
        numbers, targets = numbers[kept], targets[kept]
        corrections = numbers[np.array(classes, object)[targets] != self.found_labels[numbers]]
        rows = np.r_[numbers, anchors := self._anchors(corrections, has_grains=targets.any())]
        weight = ANCHORS_WEIGHT / max(ANCHORS_WEIGHT, len(anchors))
        weights = examples.fit(self.features[rows], priors[rows], targets, weight)
        is_grain, probabilities = examples.classify(weights, self.features, priors)

        # What is like rejected debris is still no reason to give it a taxon.
        unlike_grains = self._novelty(numbers[targets > 0], self.strangeness)
        likeliest = probabilities.argmax(axis=1)
        is_sure = probabilities[np.arange(len(likeliest)), likeliest] >= SURE_TAXON
        chosen = np.where(is_sure & (unlike_grains <= 1), 1 + likeliest, len(classes))
        return Names(
            classes,
            np.where(is_grain >= 0.5, chosen, 0),
            _joined(is_grain, probabilities)[:, : len(classes)],
            self._novelty(numbers[targets == 0], unlike_grains),
        )

    def _examples(self, outcome: Outcome) -> tuple[Ints, list[str]]:
        """The items' numbers and their answers. The seen ones come first, and then the latest."""
        usable = [
            (not answer.is_seen, -answer.time, number, answer.taxon or NO_GRAIN)
            for number, answer in outcome.answers.items()
            if answer.taxon != INDETERMINATE and (answer.is_settled or not answer.time)
        ]
        usable.sort()
        return np.array([row[2] for row in usable], int), [row[3] for row in usable]

    def _anchors(self, corrections: Ints, has_grains: bool) -> Ints:
        """Some counted boxes, but none that is much like one that a person has corrected."""
        assert self.embeddings is not None
        # The general finder's boxes hold too much debris to be trusted, once a grain is named.
        is_trusted = (self.strangeness <= 1) | (not has_grains)
        anchors = np.flatnonzero(is_trusted & (self.grain_probabilities >= 0.5))
        anchors = anchors[:: 1 + len(anchors) // ANCHORS]
        if not len(corrections):
            return anchors
        novelty = examples.novelty(self.embeddings[anchors], self.embeddings[corrections])
        return anchors[novelty * examples.FAMILIAR > SAME_LOOK]

    def _novelty(self, numbers: Ints, before: Floats) -> Floats:
        """[N] `before`, lowered for the strange boxes that are like one of these items."""
        assert self.embeddings is not None
        novelty, strange = before.copy(), np.flatnonzero(before > 1)
        if len(numbers):
            known = self.embeddings[numbers]
            for part in np.array_split(strange, 1 + len(strange) // 1000):  # to stay in the cache
                own = examples.novelty(self.embeddings[part], known)
                novelty[part] = np.minimum(before[part], own)
        return novelty

    def varied(self, numbers: Ints, count: int, seed: int) -> list[int]:
        """Of these items, the medoids of k-means, with that of the largest cluster first."""
        from scipy.cluster.vq import vq

        assert self.embeddings is not None
        rng = np.random.default_rng(seed)
        numbers = rng.permutation(numbers)[:MOST_CLUSTERED]
        points = self.embeddings[numbers]
        # SciPy's own k-means++ takes seconds for a hundred clusters.
        centres, gaps = points[:1], np.full(len(points), np.inf)
        while len(centres) < count:
            gaps = np.minimum(gaps, ((points - centres[-1]) ** 2).sum(axis=1, dtype=float))
            if not gaps.any():
                break
            centres = np.vstack([centres, points[rng.choice(len(points), p=gaps / gaps.sum())]])
        for _ in range(CLUSTERING_ROUNDS):
            clusters = vq(points, centres)[0]
            members = (clusters == np.unique(clusters)[:, None]).astype(np.float32)
            centres = members @ points / members.sum(axis=1, keepdims=True)
        by_size = np.argsort(-members.sum(axis=1), kind="stable")
        return list(dict.fromkeys(numbers[vq(centres[by_size], points)[0]].tolist()))

    def instructive(self, names: Names, numbers: Ints, count: int) -> list[int]:
        """Of these items, those with the smallest margin, and a few that are unlike any answer."""
        assert self.embeddings is not None
        # A box that is no grain is left to the margin, however odd it is.
        novelty = names.novelty.clip(max=10) * (1 - names.probabilities[:, 0])
        far, unsure = (
            numbers[np.argsort(key[numbers], kind="stable")] for key in (-novelty, names.margins)
        )
        chosen: list[int] = []
        for ranked, wanted in ((far, math.ceil(FAR_SHARE * count)), (unsure, count)):
            for number in ranked[: 10 * count].tolist():
                gaps = np.linalg.norm(self.embeddings[chosen] - self.embeddings[number], axis=1)
                if len(chosen) < wanted and not (gaps < ALIKE).any():
                    chosen.append(number)
        return chosen


def _joined(grain_probabilities: Floats, probabilities: Floats) -> Floats:
    """[N] and [N, K] → [N, 1 + K]"""
    return np.column_stack([1 - grain_probabilities, grain_probabilities[:, None] * probabilities])
