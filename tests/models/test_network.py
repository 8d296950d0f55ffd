import jax
import numpy as np
import pytest
import safetensors.numpy

from pollen_jax.config import load_config
from pollen_jax.detection.finder_network import FinderNetwork, build_model
from pollen_jax.models.convolution import PORTABLE, by_products, max_pool, plain
from pollen_jax.models.retinanet import forward
from pollen_jax.models.winograd import by_winograd
from pollen_jax.runs.pretrained import pretrained_backbone
from pollen_jax.training.initial_weights import initial_weights, weight_shapes
from tests.helpers import TINY, noise


def assert_same_as_plain(fast, shape, size, stride, tolerance):
    rng = np.random.default_rng(0)
    x, kernel = (rng.normal(size=s).astype(np.float32) for s in (shape, (size, size, shape[-1], 6)))

    def with_gradients(function):
        y, pull = jax.vjp(function, x, kernel)
        return y, *pull(np.random.default_rng(1).normal(size=y.shape).astype(np.float32))

    with jax.default_matmul_precision("highest"):  # as the networks run; a GPU would round
        wanted = jax.jit(lambda: with_gradients(lambda x, k: plain(x, k, stride)))()
        found = jax.jit(lambda: with_gradients(fast))()
    for got, expected in zip(found, wanted, strict=True):
        np.testing.assert_allclose(got, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("shape", [(2, 8, 8, 5), (1, 13, 6, 3), (3, 1, 2, 4)])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 4e-2)])
def test_winograd_is_convolution(shape, precision, tolerance):
    assert_same_as_plain(lambda x, k: by_winograd(x, k, precision), shape, 3, 1, tolerance)


@pytest.mark.parametrize("shape", [(2, 8, 6, 3), (1, 7, 1, 2)])
def test_both_poolings_agree(shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_array_equal(max_pool(x, "float32"), max_pool(x, PORTABLE))


@pytest.mark.parametrize(("size", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-5), ("bfloat16", 1e-2)])
def test_products_are_convolution(size, stride, precision, tolerance):
    assert_same_as_plain(
        lambda x, k: by_products(x, k, stride, precision), (2, 7, 10, 5), size, stride, tolerance
    )


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("resnet18", 11_689_512),
        ("resnet34", 21_797_672),
        ("resnet50", 25_557_032),
        ("resnet101", 44_549_160),
    ],
)
def test_backbones_have_their_published_number_of_weights(name, published):
    shapes = weight_shapes(load_config("paper/sigmoid", [f"model.backbone={name}"]), "ab")
    classifier = 1000 * (shapes["pyramid/lateral5/kernel"].shape[2] + 1)
    assert (
        sum(w.size for path, w in shapes.items() if path.startswith("backbone/")) + classifier
        == published
    )


def test_a_weights_file_is_transposed_and_its_batch_norm_folded(tmp_path):
    path = tmp_path / "w.safetensors"
    config = load_config("quick", [*TINY, f"model.weights={path}", "namer.grains=0"])
    shapes, tensors, rng = weight_shapes(config, "ab"), {}, np.random.default_rng(0)
    for key, shape in shapes.items():
        name = ".".join(key.split("/")[1:-1])
        if key.endswith("kernel"):
            tensors[f"{name}.weight"] = rng.random(np.array(shape.shape)[[3, 2, 0, 1]], np.float32)
        elif key.endswith("scale"):
            parts = {"weight": 6, "bias": 1, "running_mean": 5, "running_var": 4}
            tensors |= {
                f"{name}.{k}": np.full(shape.shape, v, np.float32) for k, v in parts.items()
            }
    safetensors.numpy.save_file(tensors, path)
    weights = pretrained_backbone(config.model, shapes)
    assert weights["backbone/conv1/kernel"][5, 6, 2, 3] == tensors["conv1.weight"][3, 2, 5, 6]
    assert 7 * weights["backbone/bn1/scale"] + weights["backbone/bn1/shift"] == pytest.approx(
        7, abs=1e-4
    )


def test_eight_views_give_the_same_answer_for_a_turned_image():
    overrides = ("detect.views=8", "model.anchor_sizes=[20,50]", "model.anchor_ratios=[0.5,2]")
    config = load_config("quick", [*TINY, *overrides])
    weights, image = (
        initial_weights(config, ("a", "b")),
        np.asarray(noise(0, (64, 64))),
    )
    upright, turned = (
        FinderNetwork.of(config, "ab").predict(weights, pixels[None]).at(0)
        for pixels in (image, np.rot90(image))
    )
    x1, y1, x2, y2 = turned.boxes.T
    back = np.column_stack([64 - y2, x1, 64 - y1, x2])
    partners = np.abs(np.array(upright.boxes)[:, None] - back).sum(-1).argmin(1)
    np.testing.assert_allclose(back[partners], upright.boxes, atol=1e-3)
    np.testing.assert_allclose(turned.scores[partners], upright.scores, rtol=1e-4)


def test_the_accelerators_route_in_bfloat16_is_near_float32(monkeypatch):
    config = load_config("quick", TINY)
    weights = initial_weights(config, ("a", "b"))
    images = np.float32(noise(0, (64, 64)))[None]

    def gradient(precision):
        model = build_model(config, "ab", precision)
        return jax.jit(jax.grad(lambda w: (forward(model, w, images).offsets ** 2).sum()))(weights)

    exact = gradient("float32")["backbone/conv1/kernel"]
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    rounded = gradient("bfloat16")["backbone/conv1/kernel"]
    assert rounded.dtype == np.float32
    assert 0 < np.linalg.norm(rounded - exact) < 0.2 * np.linalg.norm(exact)
