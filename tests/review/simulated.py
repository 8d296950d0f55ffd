"""A simulated person, who answers a review's questions from the labels."""

from collections import Counter

import numpy as np

from pollen_jax.ops.boxes import centres, iou

SAME_GRAIN_IOU = 0.4


class Person:
    """`labels` are image → [(box, taxon)]."""

    def __init__(self, labels):
        self.labels = labels
        self.boxes = {n: np.reshape([b for b, _ in own], (-1, 4)) for n, own in labels.items()}
        self.asked = Counter()  # by the kind of question

    def truth(self, images=None):
        return Counter(taxon for name in images or self.labels for _, taxon in self.labels[name])

    def taxon_of(self, image, box):
        overlaps = iou(self.boxes[image], np.array(box))
        is_grain = overlaps.max(initial=0) >= SAME_GRAIN_IOU
        return self.labels[image][overlaps.argmax()][1] if is_grain else None

    def grains_in(self, image, area):
        middles = centres(self.boxes[image])
        inside = np.all((middles >= area[:2]) & (middles < area[2:]), axis=1)
        return [self.labels[image][index] for index in np.flatnonzero(inside)]

    def answer(self, review, most=None, **options):
        """Until the review has no more questions, or for `most` answers."""
        given = 0
        while given != most and (questions := review.questions(**options)):
            for question in questions[: None if most is None else most - given]:
                look = self.taxon_of if question.kind == "grain" else self.grains_in
                review.answer(question, look(question.image, question.box))
                self.asked[question.kind] += 1
                given += 1
        return review

    def count_error(self, review, samples=None):
        """Summed over the samples and their taxa, as a share of the grains."""
        counts, off, grains = review.counts(), 0, 0
        for sample in samples or review.samples:
            truth, found = self.truth(review.samples[sample]), Counter(counts[sample])
            off += sum(abs(found[t] - truth[t]) for t in {*truth, *found} - {"indeterminate"})
            grains += truth.total()
        return off / grains
