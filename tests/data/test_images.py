import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from pollen_jax.data.images import frames, slides
from pollen_jax.data.images.drawn import draw_slide
from pollen_jax.data.images.frames import ImageFiles, decode
from pollen_jax.errors import InputError
from tests.helpers import noise, read, write_files

PICTURE = np.asarray(noise(0))


def pixels_of(path):
    files = ImageFiles((path,))
    pixels = files.read()
    np.testing.assert_array_equal(decode(files.encoded()), pixels)  # as a prepared set has it
    assert files.size() == pixels.shape[1::-1]
    return pixels.astype(int)


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize("suffix", [".tif", ".png"])
@pytest.mark.parametrize("channels", [0, slice(None)])
def test_deep_images_keep_their_brightness(tmp_path, bits, suffix, channels):
    deep = (PICTURE[..., channels] / 255 * (2**bits - 1)).round().astype(np.uint16)
    cv2.imwrite(str(path := tmp_path / f"a{suffix}"), deep[..., ::-1] if deep.ndim == 3 else deep)
    assert np.abs(pixels_of(path)[..., channels] - PICTURE[..., channels]).max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
def test_orientation_is_as_a_viewer_shows_it(tmp_path, orientation, suffix):
    stored = Image.fromarray(PICTURE)
    stored.getexif()[0x0112] = orientation
    stored.save(path := tmp_path / f"a{suffix}", exif=stored.getexif())
    assert np.abs(pixels_of(path) - np.asarray(ImageOps.exif_transpose(stored))).mean() < 3


def test_a_stack_takes_each_part_from_its_sharpest_plane(tmp_path):
    sharp, _ = draw_slide(np.random.default_rng(0), 8)
    blurred = cv2.GaussianBlur(sharp, (0, 0), 4)
    planes = [
        blurred,
        np.vstack([sharp[:128], blurred[128:]]),
        np.vstack([blurred[:128], sharp[128:]]),
    ]
    tifffile.imwrite(tmp_path / "stack.tif", np.stack(planes), photometric="rgb")
    assert np.abs(pixels_of(tmp_path / "stack.tif") - sharp).mean() < 0.5

    write_files(
        folder := tmp_path / "set", {"bboxes.csv": "a_z1.png,1,1,30,30,x\na_z2.png,2,1,30,31,x"}
    )
    for number, plane in enumerate(planes):
        Image.fromarray(plane).save(folder / f"a_z{number}.png")
    assert "--stack-pattern" in " ".join(read(folder)[1].warnings)
    (image,) = read(folder, stack_pattern=r"_z\d+")[0].images
    assert (image.name, len(image.boxes)) == ("a.png", 1)
    np.testing.assert_array_equal(image.picture.read(), pixels_of(tmp_path / "stack.tif"))


def test_too_many_pixels_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(frames, "MAX_PIXELS", 1000)
    with pytest.raises(InputError, match="megapixels"):
        pixels_of(write_files(tmp_path, {"a.png": None}) / "a.png")


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"byteorder": ">"},
        {"tile": (64, 48)},
        {"tile": (32, 32), "compression": "lzw"},
        {"rowsperstrip": 7, "compression": "zlib"},
    ],
)
@pytest.mark.parametrize("stored", [PICTURE, PICTURE[..., 0].astype(np.uint16) * 16])
def test_a_large_tiff_reads_in_parts_as_it_does_whole(tmp_path, monkeypatch, layout, stored):
    tifffile.imwrite(
        path := tmp_path / "a.tif", stored, resolution=(4e4, 4e4), resolutionunit=3, **layout
    )
    whole = ImageFiles((path,)).read()
    monkeypatch.setattr(slides, "WHOLE_PIXELS", 0)
    slide = slides.open_slide(ImageFiles((path,)))
    assert isinstance(slide, slides.LargeSlide)
    assert slide.microns_per_pixel == 0.25
    for x1, y1, x2, y2 in ((0, 0, 160, 120), (50, 3, 159, 120), (70, 65, 71, 66)):
        np.testing.assert_array_equal(
            slide.read((x1, y1, x2, y2), (x2 - x1, y2 - y1)), whole[y1:y2, x1:x2]
        )


@pytest.mark.parametrize("suffix", [".tif", ".svs"])
def test_a_pyramid_is_read_from_the_level_that_suffices(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(slides, "WHOLE_PIXELS", 0)
    with tifffile.TiffWriter(path := tmp_path / f"a{suffix}") as tiff:
        for side, grey in ((512, 200), (128, 100)):
            level = np.full((side, side, 3), grey, np.uint8)
            tiff.write(level, tile=(64, 64), compression="jpeg", subfiletype=int(side < 512))
    slide = slides.open_slide(ImageFiles((path,)))
    assert [slide.read((0, 0, 400, 400), (n, n)).mean() for n in (200, 100)] == [200, 100]
