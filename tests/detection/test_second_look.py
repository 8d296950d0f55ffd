import dataclasses

import numpy as np
import pytest
from scipy.special import logit

from pollen_jax.config import load_config
from pollen_jax.data.images.drawn import draw_slide
from pollen_jax.data.images.slides import WholeImage
from pollen_jax.detection.detector import as_found
from pollen_jax.detection.general_finder import general_detector
from pollen_jax.detection.namers.crop import CropNamer
from pollen_jax.detection.second_look import SPREAD, SecondLook
from pollen_jax.errors import InputError
from pollen_jax.structures import corners
from pollen_jax.training.fitting import fit_to_data
from pollen_jax.training.initial_weights import initial_weights
from tests.helpers import TINY, read


@pytest.mark.parametrize(("rare", "gain"), [(2, 0), (-3, 1.5)])
def test_it_is_as_lenient_as_the_least_pollen_like_taxon_needs(rare, gain):
    """Its own log odds are a grain's first feature."""
    look = SecondLook(SPREAD * np.array([[1, -1], [0, 0]]), 0, np.array([1, -1]), np.r_[0.5, 1, 0])
    firsts = np.array([4, 4, 4, 4, -9, rare])
    features = np.column_stack([firsts, np.sqrt(100 - firsts**2)])
    adapted = look.adapted(features, np.array([0, 0, 0, 0, 0, 1]))
    assert logit(adapted(np.full(6, 0.5), features / 10)) == pytest.approx(firsts / 2 + gain)


def test_a_trained_namer_takes_the_second_look_of_the_general_finder(backbones):
    general, (pixels, grains) = general_detector(), draw_slide(np.random.default_rng(0), 6)
    region = general.region_of(WholeImage(pixels))
    boxes = np.vstack([corners(grains), corners(grains) + 25])
    config = load_config("quick", [*TINY, "namer.second_look=true", "namer.surroundings=1.2"])
    config = config.updated({"model.anchor_sizes": (16, 32)})
    weights = initial_weights(config, "a")
    inputs = dataclasses.replace(general.namer.inputs, config=config, taxa=("a",), weights=weights)
    untrained = CropNamer(inputs)
    known = untrained.fit(untrained.measure(region, boxes), np.zeros(12, int))
    namer = CropNamer(dataclasses.replace(inputs, weights=weights | known))

    found, is_likely = as_found(boxes), np.arange(12) < 11
    scores = namer.second_look(found.objectness, namer.name(region, found, is_likely).embeddings)
    expected = general.namer.second_look(
        found.objectness, general.namer.classify(region, boxes).embeddings
    )
    leniency = SecondLook.stored(known).pooling[2] - SecondLook.shipped().pooling[2]
    assert np.ptp(logit(expected)) > 5
    # The embeddings have lost each feature vector's length, which differs most on empty glass.
    assert logit(scores[:11]) == pytest.approx(logit(expected[:11]) + leniency, abs=0.5)
    assert scores[11] == found.objectness[11]


def test_it_is_refused_without_the_features_that_it_learnt(slides):
    train, general = read(slides)[0], load_config("quick", ["model.general_finder=true"])
    assert fit_to_data(general, train).namer.second_look
    deeper = general.updated({"namer.features_depth": 1})
    assert not fit_to_data(deeper, train).namer.second_look
    with pytest.raises(InputError, match="second_look=true needs"):
        fit_to_data(deeper.updated({"namer.second_look": True}), train)
