"""Samples whose counts are made up from their files, and a person who checks them."""

import numpy as np

from pollen_jax.counting.predictions import OUTPUTS, Predictions
from pollen_jax.counting.records import ImageRecord, file_facts
from pollen_jax.data.images.frames import ImageFiles
from pollen_jax.detections import Detections
from pollen_jax.files import output_folder, sampled_digest
from pollen_jax.laboratory import counts, editing
from pollen_jax.laboratory.reviews import SampleReview
from pollen_jax.laboratory.status import status_of
from pollen_jax.review.review_set import contains_centre
from tests.helpers import noise

SIZE, STEP, SIDE = (320, 240), 40, 30
TAXA = ("Brassica", "Tilia", "Vicia")
PLACES = STEP * np.stack(np.meshgrid(*(np.arange(n // STEP) for n in SIZE)), -1).reshape(-1, 2)


def made_up_count(source, out, model="", microns=None, grains=6):
    """The grains follow from each file's content. Each model puts its boxes a little otherwise."""
    records, found = [], []
    for file in sorted(source.rglob("[!.]*.jpg")):
        digest = sampled_digest([file])
        rng = np.random.default_rng(int(digest, 16))
        corners = rng.permutation(PLACES)[:grains] + 2.0 + len(model) % 5
        looks = np.eye(3)[kinds := rng.choice(3, grains, p=(0.6, 0.3, 0.1))]
        columns = {"taxa": TAXA, "probabilities": 0.97 * looks + 0.01}
        columns["embeddings"] = np.hstack([looks, rng.normal(0, 0.05, (grains, 5))])
        labels = np.array(TAXA, object)[kinds]
        boxes = np.hstack([corners, corners + SIDE])
        found.append(Detections.of(boxes, np.full(grains, 0.95), labels, **columns))
        facts = file_facts(file.relative_to(source).as_posix(), ImageFiles((file,)))
        facts |= {"digest": digest, "size": SIZE, "region": (0, 0, *SIZE), "grid": (2, 1)}
        records.append(ImageRecord(**facts, grains=grains, microns_per_pixel=microns))
    predictions = Predictions(
        **{"folder": str(out.resolve()), "run": model, "step": 1, "validation": None},
        **{"taxa": TAXA, "threshold": 0.5, "taxon_thresholds": {}, "has_embeddings": True},
        **{"images": records, "inputs": [str(source)], "root": str(source)},
    )
    with output_folder(out, OUTPUTS) as draft:
        predictions.write(draft, found)
        predictions.write_for_review(draft, [(f, *[f.select(np.arange(0))] * 2) for f in found], 8)
    return predictions


def make_counts_up(patch):
    def counted(sample, model, out):
        objective = sample.record.options.objective
        return made_up_count(sample.path, out, model, objective and objective.microns_per_pixel)

    patch.setattr(counts, "_find", lambda sample, out: counted(sample, "", out))
    patch.setattr(counts.SampleCounter, "_predict", lambda _, *given: counted(*given))


def write_images(folder, *seeds):
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        noise(seed, SIZE).save(folder / f"{seed}.jpg")
    return folder


def sample_called(lab, name):
    return lab.samples.called([name])[0]


def state_of(lab, name):
    return status_of(lab, sample_called(lab, name), lab.register.by_sample())


def counted_sample(lab, name, seeds, **typed):
    write_images(lab.samples.folder / name, *seeds)
    editing.describe(lab, sample_called(lab, name), typed)
    counts.SampleCounter(lab).count(sample_called(lab, name), "")
    return sample_called(lab, name)


def check(lab, sample, author="Ana", journal=None, names=lambda number, taxon: taxon):
    """Every box is looked at, and is given `names` of its number and its taxon."""
    review = SampleReview(lab, sample, journal)
    session = review.session()
    session.author, items = author, session.review_set.items
    while questions := session.questions(further=True):
        for asked in questions:
            if asked.kind == "grain":
                session.answer(asked, names(int(asked.about), items[int(asked.about)].taxon))
                continue
            numbers = session.review_set.numbers_in[asked.image]
            inside = (n for n in numbers if contains_centre(asked.box, items[n].box))
            named = ((items[n].box, names(n, items[n].taxon)) for n in inside)
            session.answer(asked, [(box, taxon) for box, taxon in named if taxon])
    review.decide(session.outcome.decisions)
    return session.outcome.decisions


def checked_sample(lab, name, seeds, **typed):
    check(lab, sample := counted_sample(lab, name, seeds, **typed))
    return sample
