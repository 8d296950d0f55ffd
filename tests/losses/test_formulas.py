import itertools
import json
import math
import subprocess
import sys

import jax
import mpmath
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


def exact_box_loss(error, s):
    size, variance, joint = abs(mpmath.mpf(error)), mpmath.exp(s), mpmath.mpf(1) / 9
    if size < joint:
        return size**2 / (2 * variance) + s / 2
    tau = mpmath.erfc(joint / mpmath.sqrt(2 * variance))
    return (1 - 9 * size) * mpmath.log(tau) + joint**2 / (2 * variance) + s / 2


def exact_focal_loss(p, s):
    """Eq. 2 without its α, for the probability `p` of the right answer."""
    variance = mpmath.exp(s)
    weight = (1 - p) ** (1 / variance) / mpmath.sqrt(variance)
    return weight**2 * (s / 2 - mpmath.log(p) / variance)


def exact_softmax_loss(p, s):
    """Eq. 4 without its α."""
    q = p ** mpmath.exp(-s) / mpmath.sqrt(mpmath.exp(s))
    return -((1 - q) ** 2) * mpmath.log(q)


def assert_exact(function, cases):
    """Each case has the function's arguments, and then its loss."""
    *arguments, expected = (np.array(column, float) for column in zip(*cases, strict=True))
    np.testing.assert_allclose(jax.jit(function)(*arguments), expected, rtol=1e-4, atol=1e-12)


@mpmath.workdps(100)
def test_the_losses_are_the_papers_equations_worked_to_100_digits():
    log_vars = (-2, -0.25, 0, 1, 6)
    errors = itertools.product((0, 0.01, -0.11, 0.112, -0.5, 40), (-12, -7, *log_vars))
    assert_exact(losses.bayesian_smooth_l1, [(e, s, exact_box_loss(e, s)) for e, s in errors])

    sigmoid = []
    for logit, target, s in itertools.product((-60, -9, -1, 0, 0.3, 12, 60), (0, 1), log_vars):
        p = 1 / (1 + mpmath.exp(-logit if target else logit))
        sigmoid.append((logit, target, s, (0.25 if target else 0.75) * exact_focal_loss(p, s)))
    assert_exact(losses.bayesian_sigmoid_focal, sigmoid)

    softmax, uniform = [], []
    rows = ((0, 0, 0), (1.5, -0.5, 0.25), (14, 2, -3), (-30, 30, 29), (60, -60, 0))
    for logits, s in itertools.product(rows, log_vars):
        p = [mpmath.exp(x) / mpmath.fsum(map(mpmath.exp, logits)) for x in logits]
        as_true = [exact_softmax_loss(each, s) for each in p]
        as_other = [exact_focal_loss(1 - each, s) for each in p]
        uniform.append((logits, (0, 0, 0), s, sum(as_other) / 4))  # background
        for label in range(3):
            softmax.append((logits, label, s, as_true[label] / 4))
            others = sum(loss for n, loss in enumerate(as_other) if n != label)
            uniform.append((logits, np.eye(3)[label], s, (as_true[label] + others) / 4))
    assert_exact(losses.bayesian_softmax_focal, softmax)
    assert_exact(losses.bayesian_softmax_focal_uniform, uniform)


@pytest.mark.parametrize("name", NAMES)
def test_values_that_were_worked_out_elsewhere(shared, name):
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

    assert all(np.isfinite(grad).all() for grad in jax.jit(jax.grad(total, (0, 1)))(logits, s))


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
        ("cli, pollen_jax.workflows.predict", {"tensorflow_datasets", "array_record"}),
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
    loss, _ = naming_objective(logits, {}, labels, 0.7, config)
    assert float(loss) == pytest.approx(float(expected.sum()), rel=1e-5)
