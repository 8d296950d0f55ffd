"""A review under way: the decisions so far, the names and counts that follow, and what to ask next.

Questions are of two kinds, which must be kept apart. Those that teach are about the boxes that the
model is least sure of, and give better names. Those that check are drawn at random, and give counts
that are right on average whatever the model does.
"""

import functools
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from pollen_jax.review import answering
from pollen_jax.review.applying import apply_decisions, save_decisions
from pollen_jax.review.check import Check
from pollen_jax.review.decision_files import DecisionFiles
from pollen_jax.review.decisions import Decision
from pollen_jax.review.draws import PlacedImage, SampleDraw, Unit, new_draw, placed_images
from pollen_jax.review.learning import Learner, Names
from pollen_jax.review.loading import LoadedPredictions, load_predictions
from pollen_jax.review.outcome import Grain, Outcome, check_places, outcome_of
from pollen_jax.review.planning import planned
from pollen_jax.review.review_set import Edges
from pollen_jax.structures import NO_GRAIN, Ints

FIRST_LESSONS = 20  # varied boxes, for a model that knows no taxon
LESSONS_AT_ONCE, BOXES_AT_ONCE, AREAS_AT_ONCE = 10, 20, 6
# Teaching stops at the first of these. Past them, an answer does more in the check.
MOST_LESSONS, MORE_FOR_A_TAXON = 120, 5
MOST_LESSON_SHARE = 0.25  # of the boxes
FEW_MISTAKES = 0.02  # that the model expects of itself, as a share of the grains
# A page on disk cannot learn or plan anew, so it offers more at once.
LESSONS_ON_DISK, SPARE_ON_DISK = 100, 1.25
KEPT_OFFERS = 8

Stage = Literal["learning", "checking", "checked"]


@dataclass(frozen=True)
class Question:
    kind: Literal["grain", "area"]
    image: str
    box: Edges
    about: str  # as in a decision
    draw: str = ""  # the id of a draw that the first answer to one of its questions begins


class Round(NamedTuple):
    """What to ask next, and how far the work has come."""

    stage: Stage
    questions: list[Question]
    sample: str | None = None  # that is being checked
    left: int = 0  # the answers that this stage is expected to take yet
    draw: Decision | None = None  # that the questions come from, unless it is begun


class ReviewSession:
    def __init__(
        self,
        loaded: LoadedPredictions,
        decisions: Iterable[Decision] = (),
        seed: int = 0,
        author: str = "",
    ) -> None:
        self.author = author  # of the answers that `answer` records
        self.loaded, self.review_set, self.seed = loaded, loaded.review_set, seed
        self.samples: Mapping[str, Sequence[str]] = {}  # each one's images that could be read
        self.outside: frozenset[str] = frozenset()  # the taxa that are not in the pollen sum
        self._decisions: dict[str, Decision] = {}
        self._revisions = Counter[str | None]()  # decisions by image, or None for other counts'
        self._checks: dict[str, tuple[object, Check]] = {}
        self._sample_draws: dict[str, tuple[object, SampleDraw]] = {}
        self._offers: dict[str, Decision] = {}
        self._placed: tuple[list[str], dict[str, PlacedImage]] = [], {}
        self.add(decisions)

    def describe(self, samples: Mapping[str, Sequence[str]], outside: Iterable[str] = ()) -> None:
        known = self.review_set.by_name
        self.samples = {name: [i for i in images if i in known] for name, images in samples.items()}
        self.outside = frozenset(outside)

    def add(self, decisions: Iterable[Decision]) -> None:
        if new := [d for d in decisions if d.id not in self._decisions]:
            check_places(self.review_set, new)
            self._decisions |= {d.id: d for d in new}
            self._revisions.update(
                d.image if d.review_digest == self.review_set.digest else None for d in new
            )
            for stale in ("outcome", "names", "grains", "_writer"):
                vars(self).pop(stale, None)

    @functools.cached_property
    def learner(self) -> Learner:
        return Learner(self.loaded)

    @functools.cached_property
    def outcome(self) -> Outcome:
        return outcome_of(self.review_set, list(self._decisions.values()))

    @functools.cached_property
    def names(self) -> Names:
        return self.learner.names(self.outcome)

    @functools.cached_property
    def grains(self) -> list[Grain]:
        """As decided, and otherwise as the answers have taught."""
        return self.outcome.grains_named(self.names.labels.tolist())

    def check(self, sample: str) -> Check:
        """It is worked out anew only after a decision on the sample's own images."""
        images, placed = self.samples[sample], self._placed_images()
        drawn = [(name, name in placed and placed[name].decision.id) for name in images]
        if self._sample_draws.get(sample, (None,))[0] != drawn:
            self._sample_draws[sample] = drawn, SampleDraw(self.review_set, placed, images)
        state = drawn, [self._revisions[name] for name in (None, *images)]
        if self._checks.get(sample, (None,))[0] != state:
            self._checks[sample] = state, Check(self.outcome, self._sample_draws[sample][1])
        return self._checks[sample][1]

    def _placed_images(self) -> dict[str, PlacedImage]:
        if (ids := [draw.id for draw in self.outcome.draws]) != self._placed[0]:
            self._placed = ids, placed_images(self.outcome, self.outcome.draws)
        return self._placed[1]

    def counts(self) -> dict[str, dict[str, int]]:
        """Sample → taxon → grains, as a report would have them now.

        Those of a checked sample are corrected. Any other's are its boxes, as they are named.
        """
        return {sample: dict(sorted((+self.counts_of(sample)).items())) for sample in self.samples}

    def counts_of(self, sample: str) -> Counter[str]:
        if (check := self.check(sample)).has_ended:
            return check.counts
        images = set(self.samples[sample])
        counts = Counter(self._labels_of(self.numbers_in(self.samples[sample])))
        counts.update(grain.taxon for grain in self.outcome.added if grain.image in images)
        del counts[NO_GRAIN]
        return counts

    def is_renamed(self, sample: str) -> bool:
        """Whether any box that nobody has seen has another name than the count gave it."""
        numbers = self.unseen(self.numbers_in(self.samples[sample]))
        return self._labels_of(numbers) != self.loaded.detections.labels[numbers].tolist()

    def _labels_of(self, numbers: Ints) -> list[str]:
        answers = self.outcome.answers
        pairs = zip(numbers.tolist(), self.names.labels[numbers].tolist(), strict=True)
        return [answers[n].taxon or NO_GRAIN if n in answers else label for n, label in pairs]

    def questions(self, sample: str | None = None, further: bool = False) -> list[Question]:
        """The next few. There are none once every sample is checked.

        Args:
            sample: Ask about this sample alone.
            further: Go on with a check that has ended, to narrow its intervals.
        """
        return self.next_round(sample, further).questions

    def next_round(
        self, sample: str | None = None, further: bool = False, may_draw: bool = True
    ) -> Round:
        """A draw takes a second for 50,000 boxes. Without it, a check's first round is empty."""
        if sample is not None:
            answering.require_sample(sample, self.samples)
        checks = {s: self.check(s) for s in self.samples if sample in (None, s) and self.samples[s]}
        waiting = [name for name, check in checks.items() if not check.has_ended]
        if not waiting and further:
            waiting = [name for name, check in checks.items() if check.strata]
            waiting.sort(key=lambda name: -checks[name].widest[0])
        if not waiting:
            return Round("checked", [], sample)
        if not (begun := [name for name in waiting if not checks[name].undrawn_images]):
            images = [image for name in waiting for image in checks[name].undrawn_images]
            if (lessons := self._lessons(images)).questions:
                return lessons
            if not may_draw:
                return Round("checking", [], waiting[0])
        whole = self._checking((begun or waiting)[0], BOXES_AT_ONCE if further else 0)
        # The areas come first, since fewer boxes will do if no grain is found to be missed.
        areas = [question for question in whole.questions if question.kind == "area"]
        return whole._replace(questions=areas[:AREAS_AT_ONCE] or whole.questions[:BOXES_AT_ONCE])

    def rounds_on_disk(self) -> list[Round]:
        """For a page that cannot ask again: the first lessons, or all that each check needs."""
        waiting = [
            s for s, images in self.samples.items() if images and not self.check(s).has_ended
        ]
        undrawn = [image for sample in waiting for image in self.check(sample).undrawn_images]
        if self._needs_first_lessons(numbers := self.numbers_in(undrawn)):
            chosen = self.unseen(self.learner.varied(numbers, LESSONS_ON_DISK, self.seed))
            if len(chosen):
                return [Round("learning", self._about_items(chosen), left=len(chosen))]
        return [self._checking(sample, spare=SPARE_ON_DISK) for sample in waiting]

    def _lessons(self, images: Sequence[str]) -> Round:
        unseen = self.unseen(numbers := self.numbers_in(images))
        most = MOST_LESSONS + MORE_FOR_A_TAXON * (len(self.names.classes) - 1)
        left = round(min(most, MOST_LESSON_SHARE * len(numbers))) - (len(numbers) - len(unseen))
        chosen: Sequence[int] | Ints = []
        if self._needs_first_lessons(numbers):
            chosen = self.unseen(self.learner.varied(numbers, FIRST_LESSONS, self.seed))
        if not len(chosen) and self.learner.can_learn and left > 0:
            expected_grains = (1 - self.names.probabilities[numbers, 0]).sum()
            if self.names.doubts[unseen].sum() > FEW_MISTAKES * expected_grains:
                chosen = self.learner.instructive(self.names, unseen, LESSONS_AT_ONCE)
        return Round("learning", self._about_items(chosen), left=max(left, len(chosen)))

    def _needs_first_lessons(self, numbers: Ints) -> bool:
        is_blank = not self.learner.taxa and len(self.outcome.answers) < FIRST_LESSONS
        return is_blank and self.learner.can_learn and len(numbers) > 0

    def _checking(self, sample: str, further: int = 0, spare: float = 1) -> Round:
        """With every question that the sample's check is expected to need."""
        check, draw = self.check(sample), None
        if check.undrawn_images:
            draw = new_draw(self.outcome, self.names, check.undrawn_images, self.outside, self.seed)
            self._offers = dict([*self._offers.items(), (draw.id, draw)][-KEPT_OFFERS:])
            placed = placed_images(self.outcome, [draw]) | self._placed_images()
            check = Check(self.outcome, SampleDraw(self.review_set, placed, self.samples[sample]))
        units = planned(check, further)
        units = planned(check, round(spare * len(units))) if spare > 1 else units
        questions = [
            Question(
                "grain" if about.isdecimal() else "area", image, box, about, draw.id if draw else ""
            )
            for image, about, box in units
        ]
        return Round("checking", questions, sample, len(units), draw)

    def numbers_in(self, images: Sequence[str]) -> Ints:
        layouts = self.review_set.layouts
        return np.sort(np.concatenate([np.zeros(0, int), *(layouts[i].numbers for i in images)]))

    def unseen(self, numbers: Sequence[int] | Ints) -> Ints:
        return (chosen := np.asarray(numbers, int))[~self.outcome.is_seen[chosen]]

    def _about_items(self, numbers: Iterable[int]) -> list[Question]:
        items = self.review_set.items
        return [Question("grain", items[n].image, items[n].box, str(n)) for n in numbers]

    def guess(self, question: Question) -> str | None:
        """What a question's box is now taken for: a taxon, "indeterminate", or None."""
        if question.kind == "area":
            return None
        return self._labels_of(np.array([int(question.about)]))[0] or None

    def answer(
        self, question: Question, answer: str | Iterable[tuple[Sequence[float], str]] | None
    ) -> None:
        """Record an answer, in place of any earlier one to the same question.

        Args:
            question: One that `questions` has given.
            answer: For a grain, its taxon, or None if it is no grain. For an area, a pair of box
                and taxon for every grain whose middle lies in it, with or without a box of ours.

        Raises:
            InputError: If the answer does not suit the question. Nothing is recorded then.
        """
        writer = self._writer
        if question.kind == "grain":
            made = [writer.on_item(int(question.about), answering.checked_taxon(answer))]
        else:
            unit = Unit(question.image, question.about, question.box)
            listed = answering.checked_grains(answer, unit)
            self.add(writer.taking_back(self.outcome, unit))
            made = writer.on_area(self.outcome, unit, listed)
        if draw := self._offers.get(question.draw):
            made.insert(0, draw.model_copy(update={"time": made[0].time, "by": self.author}))
        self.add(made)
        self._writer = writer  # It knows of these, so the next answer need not work all out anew.

    @functools.cached_property
    def _writer(self) -> answering.Writer:
        return answering.Writer(self.outcome, self.author)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write every decision, for `report --decisions`."""
        save_decisions(list(self._decisions.values()), Path(path))


Reviews = dict[str, ReviewSession]  # of several counts, by a name for each


def reviewed(folder: Path, files: Sequence[Path]) -> Reviews:
    """A folder of predictions, with the decisions in these files."""
    loaded = load_predictions(folder)
    outcome = apply_decisions(loaded.review_set, DecisionFiles(files))
    return {"": ReviewSession(loaded, outcome.decisions)}
