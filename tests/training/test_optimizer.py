import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from pollen_jax.config import load_config
from pollen_jax.losses.objective import objective
from pollen_jax.ops.matching import Targets
from pollen_jax.training.muon import orthogonalised
from pollen_jax.training.optimizer import Schedule, make_optimizer

WEIGHTS = {"head/kernel": jnp.ones((2, 2))}


def moves(config, losses):
    optimizer = make_optimizer(config, Schedule.of(config, steps_per_epoch=2))
    state, update, sizes = optimizer.init(WEIGHTS), jax.jit(optimizer.update), []
    for loss in losses:
        updates, state = update(
            WEIGHTS, state, WEIGHTS, log_var_grads={"box": 1.0, "class": -1.0}, value=loss
        )
        sizes.append(-float(updates["head/kernel"][0, 0]))
    return sizes, state


def test_the_log_variances_have_a_rate_of_their_own():
    sizes, state = moves(load_config("paper/bayesian_softmax", ["optimizer.sigma_rate=0.1"]), [1.0])
    assert sizes == pytest.approx([1e-5], rel=1e-3)
    assert state.log_var == pytest.approx({"box": 0.9, "class": 0.1}, rel=1e-3)


def test_the_rate_falls_tenfold_after_two_epochs_without_gain():
    sizes, _ = moves(load_config("paper/sigmoid"), [3.0, 3.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0, 2.0])
    assert sizes == pytest.approx([1e-5] * 7 + [1e-6] * 2, rel=1e-2)


@pytest.mark.parametrize("steps", [1, 9, 60])
def test_the_cosine_schedule_is_optaxs(steps):
    config = load_config("paper/sigmoid", ["optimizer.schedule=cosine", f"train.steps={steps}"])
    sizes, _ = moves(config, [1.0] * (steps + 2))
    factor = optax.warmup_cosine_decay_schedule(0.05, 1.0, round(steps / 20), steps, 0.01)
    assert sizes == pytest.approx(1e-5 * np.array(factor(np.arange(steps + 2))), rel=1e-3)


@pytest.mark.parametrize("shape", [(3, 3, 8, 16), (1, 1, 16, 72)])
@pytest.mark.parametrize("size", [1e-6, 1e3])
def test_muon_keeps_the_singular_vectors_and_makes_the_values_alike(shape, size):
    matrix = np.random.default_rng(0).normal(size=shape).reshape(-1, shape[-1])
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    uneven = (left * np.geomspace(size, size / 50, 16)) @ right
    even = np.asarray(orthogonalised(jnp.array(uneven.reshape(shape)))).reshape(matrix.shape)
    values = left.T @ even @ right.T
    np.testing.assert_allclose(values, np.diag(np.diag(values)), atol=0.01)
    assert 0 < np.diag(values).max() < 2 * np.diag(values).min()
    assert np.mean(even**2) == pytest.approx(1, rel=1e-4)


def test_muon_makes_nothing_of_nothing():
    assert not orthogonalised(jnp.zeros((3, 3, 4, 4))).any()


def test_a_measuring_sigma_finds_the_noise_and_leaves_the_network_alone():
    rng, count = np.random.default_rng(0), 4000
    anchors = jnp.tile(jnp.array([0.0, 0, 40, 40]), (count, 1))
    targets = Targets(jnp.array(rng.random((1, count)) < 0.2, int), anchors[None])
    logits = jnp.log(jnp.tile(jnp.array([0.8, 0.2, 1e-9]), (1, count, 1)))
    offsets = jnp.array(rng.normal(0, 0.03, (1, count, 4)))

    def total(logits, offsets, log_var):
        sums = objective(
            logits, offsets, 0 * offsets, {}, anchors, targets, log_var, load_config("quick"), 2
        )
        return (sums.box + sums.classification + sums.noise) / count

    entropy = -(0.8 * np.log(0.8) + 0.2 * np.log(0.2))
    truth = {"box": 2 * np.log(0.03), "class": np.log(2 * entropy)}
    gradient = jax.jit(jax.grad(total, (0, 1, 2)))
    at_truth, elsewhere = (
        gradient(logits, offsets, s) for s in (truth, {"box": 0.0, "class": 2.0})
    )
    assert at_truth[2] == pytest.approx({"box": 0, "class": 0}, abs=0.02)
    assert min(elsewhere[2].values()) > 0.4
    jax.tree.map(np.testing.assert_array_equal, at_truth[:2], elsewhere[:2])
