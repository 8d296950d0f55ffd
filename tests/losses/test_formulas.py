import json
import math
import subprocess
import sys

import jax
import numpy as np
import optax
import pytest
from scipy import integrate

from pollen_jax import losses
from pollen_jax.config import load_config
from pollen_jax.losses.objective import naming_objective

NAMES = (
    "bayesian_smooth_l1",
    "bayesian_sigmoid_focal",
    "bayesian_softmax_focal",
    "bayesian_softmax_focal_uniform",
)
RNG = np.random.default_rng(0)
LOGITS, LABELS = RNG.normal(0, 3, (50, 5)).astype(np.float32), RNG.integers(0, 5, 50)
TARGETS = np.eye(5)[LABELS]


@pytest.mark.parametrize("name", NAMES)
def test_reference_values(shared, name):
    function = jax.jit(getattr(losses, name))
    for case in json.loads((shared / "reference" / "loss_values.json").read_text())[name]:
        expected = case.pop("loss")
        value = function(**{key: np.array(given) for key, given in case.items()})
        assert float(value) == pytest.approx(expected, rel=1e-4, abs=1e-12), case


@pytest.mark.parametrize("s", [-12.0, -2.0, 0.0, 6.0])
@pytest.mark.parametrize("gamma", [0.5, 2.0])
def test_gradients_are_finite_at_the_extremes(s, gamma):
    logits = np.float32([[60, -60, 0], [-60, 60, 60], [0, 0, 0], [60, 60, -60]])
    targets = np.float32([[1, 0, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]])

    def total(logits, s):
        class_s = jax.numpy.maximum(s, -2)
        return (
            losses.bayesian_smooth_l1(logits, s).sum()
            + losses.bayesian_sigmoid_focal(logits, targets, class_s, gamma=gamma).sum()
            + losses.bayesian_softmax_focal(logits, targets.argmax(1), class_s, gamma=gamma).sum()
            + losses.bayesian_softmax_focal_uniform(logits, targets, class_s, gamma=gamma).sum()
        )

    assert all(np.isfinite(grad).all() for grad in jax.grad(total, (0, 1))(logits, s))


def test_at_zero_they_are_plain_focal_loss():
    expected = optax.sigmoid_focal_loss(LOGITS, TARGETS, alpha=0.25)
    np.testing.assert_allclose(
        losses.bayesian_sigmoid_focal(LOGITS, TARGETS, 0.0), expected, atol=1e-6
    )
    entropy = optax.softmax_cross_entropy(LOGITS, TARGETS)
    expected = 0.25 * (1 - np.exp(-entropy)) ** 2 * entropy
    np.testing.assert_allclose(
        losses.bayesian_softmax_focal(LOGITS, LABELS, 0.0), expected, atol=1e-6
    )


@pytest.mark.parametrize("s", [-1.0, 0.7])
def test_the_uniform_form_written_out(s):
    p = np.exp(LOGITS.astype(float)) / np.exp(LOGITS.astype(float)).sum(1, keepdims=True)
    q = p ** math.exp(-s) * math.exp(-s / 2)
    each = np.where(
        TARGETS, -((1 - q) ** 2) * np.log(q), q**2 * (s / 2 - math.exp(-s) * np.log(1 - p))
    )
    got = losses.bayesian_softmax_focal_uniform(LOGITS, TARGETS, s)
    np.testing.assert_allclose(got, 0.25 * each.sum(1), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("s", [-5.0, -2.0, 1.0])
def test_the_box_loss_has_the_tail_of_its_gaussian(s):
    """Beyond the joint, the loss rises by −log τ for each 1/9, where τ is the mass out there."""
    sigma = math.exp(s / 2)
    tau = 2 * integrate.quad(lambda x: math.exp(-((x / sigma) ** 2) / 2), 1 / 9, np.inf)[0]
    at = losses.bayesian_smooth_l1(np.array([1 / 9 - 1e-6, 1 / 9 + 1e-6, 2 / 9]), s).tolist()
    assert at[0] == pytest.approx(at[1], abs=1e-4)
    assert at[2] - at[1] == pytest.approx(-math.log(tau / sigma / math.sqrt(2 * math.pi)), rel=1e-3)


@pytest.mark.parametrize(
    ("module", "absent"),
    [
        (
            "losses",
            {"flax", "optax", "orbax", "pydantic", "matplotlib", "PIL", "tensorflow_datasets"},
        ),
        ("cli, pollen_jax.workflows.predict", {"tensorflow_datasets", "grain", "array_record"}),
    ],
)
def test_light_imports(module, absent):
    program = f"import sys, pollen_jax.{module}; print(*sys.modules)"
    assert not absent & set(
        subprocess.check_output([sys.executable, "-c", program], text=True).split()
    )


def test_without_focusing_the_namers_loss_is_smoothed_cross_entropy():
    logits, labels = np.random.default_rng(0).normal(0, 3, (6, 4)), np.arange(6) % 4
    config = load_config("quick", ["loss.gamma=0", "namer.smoothing=0.2"])
    expected = optax.softmax_cross_entropy(logits, optax.smooth_labels(np.eye(4)[labels], 0.2))
    loss, _ = naming_objective(logits, labels, 0.7, config)
    assert float(loss) == pytest.approx(float(expected.sum()), rel=1e-5)
