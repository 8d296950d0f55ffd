"""The rules of `scale_of`. tests/workflows/test_magnifications.py holds the commands to them."""

from types import SimpleNamespace

import pytest

from pollen_jax.detection.scale import ScaleSettings, scale_of
from pollen_jax.errors import InputError


def scale(stated, diameter=None, assumed=None, size=(640, 480), **settings):
    """Of an image for a model whose median grain was 40 pixels wide."""
    model = ScaleSettings(grain_size=40, training_sizes=((480, 640),), **settings)
    return scale_of(SimpleNamespace(size=size, microns_per_pixel=stated), model, diameter, assumed)


@pytest.mark.parametrize(
    ("stated", "known", "factor", "microns"),
    [
        (None, {}, 1, None),
        (0.5, {}, 1, 0.5),
        (0.25, {"training_microns": 0.5}, 2, 0.25),
        (None, {"training_microns": 0.5}, 1, 0.5),
        (None, {"training_microns": 0.5, "given_scale": 2}, 2, 0.25),
        (None, {"training_microns": 0.5, "assumed": 2}, 2, 0.25),
        (0.2, {"training_microns": 0.5, "assumed": 2}, 2.5, 0.2),
        (0.26, {"training_microns": 0.5, "given_scale": 2}, 2, 0.26),
        (1.0, {"training_microns": 0.5, "given_scale": 2}, 2, 0.25),
        (0.25, {"training_microns": 0.5, "given_microns": 0}, 1, None),
        (None, {"training_microns": 0.5, "given_microns": 0.1}, 5, 0.1),
        (0.5, {"diameter": 100}, 2.5, 0.5),
        # A sensor's pixel size, and each way of overruling it.
        (6.45, {"training_microns": 0.5, "given_microns": 0.25}, 2, 0.25),
        (6.45, {"training_microns": 0.5, "misstated_microns": (6.45,)}, 1, 0.5),
        (6.45, {"given_scale": 1}, 1, None),
        (6.45, {"given_scale": 1, "given_microns": 0.6}, 1, 0.6),
        (6.45, {"diameter": 40, "given_microns": 0}, 1, None),
        # Pumpkin pollen is believed when a person says so, and then by the run.
        (None, {"diameter": 40, "given_microns": 4.5}, 1, 4.5),
        (2.25, {"training_microns": 4.5}, 2, 2.25),
    ],
)
def test_what_decides_the_scale(stated, known, factor, microns):
    assert scale(stated, **known) == (factor, microns, ())


@pytest.mark.parametrize(
    ("stated", "known", "cause"),
    [
        (6.45, {}, r"258 µm wide.*Give --scale"),
        (0.05, {}, r"2 µm wide.*Give --scale"),
        (6.45, {"diameter": 31}, r"200 µm wide.*--microns-per-pixel, or 0"),
        (6.45, {"training_microns": 0.8}, r"5\.0 pixels wide.*Give --scale"),
        (0.01, {"training_microns": 0.8}, r"3200\.0 pixels wide"),
        (None, {"diameter": 40, "given_microns": 40}, r"that were given.*magnification"),
        (None, {"given_microns": -1}, "cannot be -1"),
        (None, {"training_microns": float("nan")}, "cannot be nan"),
        (None, {"given_scale": 0}, "not between"),
    ],
)
def test_a_scale_at_which_grains_cannot_be_pollen_is_refused(stated, known, cause):
    with pytest.raises(InputError, match=cause):
        scale(stated, **known)


def test_an_unusual_size_is_a_warning_only_where_the_scale_is_assumed():
    assert "--scale 1" in scale(None, size=(2000, 1500)).warnings[0]
    assert not scale(None, size=(2000, 1500), given_scale=1).warnings
    assert not scale(0.5, size=(2000, 1500), training_microns=0.5).warnings


def test_no_size_in_microns_rests_on_a_scale_in_doubt():
    assert scale(None, size=(2000, 1500), training_microns=0.5).microns_per_pixel is None


def test_a_file_that_changes_the_scale_greatly_is_a_warning_until_it_is_confirmed():
    assert "--scale 8" in scale(0.0625, training_microns=0.5).warnings[0]
    assert scale(0.0625, training_microns=0.5, given_scale=8) == (8, 0.0625, ())


def test_a_sensors_pixel_size_is_refused_even_where_large_grains_would_still_be_visible():
    image = SimpleNamespace(size=(640, 480), microns_per_pixel=6.45)
    model = {"grain_size": 120, "training_microns": 0.75}
    with pytest.raises(InputError, match=r"14\.0 pixels wide.*Give --scale"):
        scale_of(image, ScaleSettings(**model))
    assert scale_of(image, ScaleSettings(**model, given_scale=1)) == (1, 0.75, ())
    confirmed = scale_of(image, ScaleSettings(**model, given_microns=6.45))
    assert confirmed == (0.75 / 6.45, 6.45, ())


def test_a_users_scale_and_microns_must_agree():
    (doubt,) = scale(None, training_microns=0.5, given_scale=1, given_microns=0.25).warnings
    assert "does not agree" in doubt
