"""A simulated person, who answers a review's questions from the labels."""

import time
from collections import Counter
from pathlib import PurePath

import numpy as np

from pollen_jax.ops.boxes import centres, iou
from pollen_jax.review.loading import load_predictions

SAME_GRAIN_IOU = 0.4
OPEN_CARDS = """() => [...document.querySelectorAll('.card[data-state=open]')].map(
  (card) => [card.dataset.grain, card.lastChild.firstChild.textContent])"""
IS_SETTLED = """() => !document.querySelector('#sheet canvas:not([data-picture=whole])')
  && document.querySelector('#guide').ariaBusy === 'false'"""


class Person:
    """`labels` are image → [(box, taxon)]."""

    def __init__(self, labels):
        self.labels = labels
        self.boxes = {n: np.reshape([b for b, _ in own], (-1, 4)) for n, own in labels.items()}
        self.asked = Counter()  # by the kind of question
        self.added = set()  # the boxes drawn on a page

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

    def answer_on_page(self, page, count, seconds=0):
        """Corrects each grid's wrong cards, and confirms the rest, until no question is left."""
        review_set, tab = load_predictions(count).review_set, page.tab
        looked_at = set()

        def open_cards():
            tab.wait_for_function(IS_SETTLED, polling=20)
            return tab.evaluate(OPEN_CARDS)

        while cards := open_cards():
            new = [about for about, _ in cards if about not in looked_at]
            looked_at.update(new)
            self.asked.update("grain" if about.isdecimal() else "area" for about in new)
            time.sleep(seconds * len(new))
            for about, shown in cards:
                if not about.isdecimal():
                    self._search(page, review_set, about)
                    continue
                item = review_set.items[int(about)]
                taxon = self.taxon_of(PurePath(item.image).name, item.box)
                if shown != (taxon or "not a grain"):
                    tab.click(f'.card[data-grain="{about}"]')
                    page.press("t" if taxon else "x")
                    if taxon:
                        page.choose(taxon)
                    break  # That may rename the others.
            else:
                page.press("c")

    def _search(self, page, review_set, about):
        """Boxes the grains of an area that have none."""
        card = page.tab.locator(f'.card[data-grain="{about}"]')
        number, *area = map(int, card.get_attribute("data-area").split(","))
        name = review_set.images[number].name
        boxes = review_set.boxes[review_set.numbers_in[name]]
        for box, taxon in self.grains_in(PurePath(name).name, area):
            if (
                iou(boxes, np.array(box)).max(initial=0) < SAME_GRAIN_IOU
                and tuple(box) not in self.added
            ):
                self.added.add(tuple(box))
                card.click()
                page.drag(*box)
                if page.tab.is_visible("#question"):
                    page.answer("another")
                page.choose(taxon)

    def count_error(self, review, samples=None):
        """Summed over the samples and their taxa, as a share of the grains."""
        counts, off, grains = review.counts(), 0, 0
        for sample in samples or review.samples:
            truth, found = self.truth(review.samples[sample]), Counter(counts[sample])
            off += sum(abs(found[t] - truth[t]) for t in {*truth, *found} - {"indeterminate"})
            grains += truth.total()
        return off / grains
