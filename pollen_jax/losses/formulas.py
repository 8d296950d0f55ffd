"""The paper's equations, in float32 and in log space. Throughout, s = `log_var` = log σ²."""

import math

import jax
import jax.numpy as jnp
from jax.scipy.special import erfc
from jax.typing import ArrayLike

BETA_SQUARED = 9.0


def smooth_l1(error: ArrayLike) -> jax.Array:
    """The smooth L1 (Huber) loss of RetinaNet, with β² = 9.

    β² ε² / 2 below ε = 1/β², and ε − 1/(2β²) above.

    Args:
        error: Predictions less targets, of any shape. ε is their absolute value.

    Returns:
        The loss of each element.
    """
    size = jnp.abs(_float32(error))
    return jnp.where(size < 1 / BETA_SQUARED, BETA_SQUARED * size**2 / 2, size - 0.5 / BETA_SQUARED)


def bayesian_smooth_l1(error: ArrayLike, log_var: ArrayLike) -> jax.Array:
    """Eq. 1: a Gaussian core of variance σ² with a Laplace tail.

    ε < 1/β²:   ε² e^(−s) / 2 + s/2
    otherwise:  (1 − β² ε) log τ + e^(−s) / (2β⁴) + s/2,  τ = erfc(1 / (β² √(2σ²)))

    Args:
        error: Predictions less targets, of any shape. ε is their absolute value.
        log_var: The log-variance s of the regression task, which must broadcast to `error`.

    Returns:
        The loss of each element.
    """
    size, s = jnp.abs(_float32(error)), _float32(log_var)
    log_tau = _log_erfc(jnp.exp(-s / 2) / (BETA_SQUARED * math.sqrt(2)))
    core = jnp.minimum(size, 1 / BETA_SQUARED) ** 2 * jnp.exp(-s) / 2
    tail = -jnp.maximum(BETA_SQUARED * size - 1, 0) * log_tau
    return core + tail + s / 2


def bayesian_sigmoid_focal(
    logits: ArrayLike,
    targets: ArrayLike,
    log_var: ArrayLike,
    alpha: float = 0.25,
    gamma: float = 2.0,
) -> jax.Array:
    """Eq. 2: the binary focal loss, with a learnt noise variance.

    α_t ((1 − p_t)^(e^(−s)) e^(−s/2))^γ (s/2 − e^(−s) log p_t)

    Args:
        logits: Unnormalised log odds, of any shape. p_t is the probability they give the target.
        targets: 0 or 1 for each logit.
        log_var: The log-variance s of the classification task, which must broadcast to `logits`.
        alpha: The weight α_t of a positive. A negative has 1 − alpha.
        gamma: The focusing parameter. The larger it is, the less easy examples weigh.

    Returns:
        The loss of each element.
    """
    is_true = jnp.asarray(targets) > 0.5
    margin = jnp.where(is_true, _float32(logits), -_float32(logits))
    loss = _focal(jax.nn.log_sigmoid(margin), jax.nn.log_sigmoid(-margin), _float32(log_var), gamma)
    return jnp.where(is_true, alpha, 1 - alpha) * loss


def bayesian_softmax_focal(
    logits: ArrayLike,
    labels: ArrayLike,
    log_var: ArrayLike,
    alpha: float = 0.25,
    gamma: float = 2.0,
) -> jax.Array:
    """Eq. 4: the multi-class focal loss, with a learnt noise variance.

    −α (1 − q)^γ log q,  log q = e^(−s) log p − s/2

    For s < 0, q can pass 1 and the loss is negative. The base is then taken as |1 − q|, which
    changes nothing at γ = 2 and keeps other γ real.

    Args:
        logits: Unnormalised log probabilities [..., C]. p is the softmax of the true class.
        labels: Integer class indices [...].
        log_var: The log-variance s of the classification task, which must broadcast to [...].
        alpha: A constant factor of the loss.
        gamma: The focusing parameter. The larger it is, the less easy examples weigh.

    Returns:
        The loss of each example, [...].
    """
    log_p = _log_softmax(_float32(logits))[0]
    is_true = jnp.arange(log_p.shape[-1]) == jnp.asarray(labels)[..., None]
    return alpha * _softmax_focal(jnp.where(is_true, log_p, 0).sum(-1), _float32(log_var), gamma)


def bayesian_softmax_focal_uniform(
    logits: ArrayLike,
    targets: ArrayLike,
    log_var: ArrayLike,
    alpha: float = 0.25,
    gamma: float = 2.0,
) -> jax.Array:
    """Eq. 4 without a background class: background learns to score every class alike.

    The true class pays Eq. 4, and every other pays
    α (e^(−s/2) p^(e^(−s)))^γ (s/2 − e^(−s) log(1 − p)).

    Args:
        logits: Unnormalised log probabilities [..., K], with K ≥ 2.
        targets: [..., K], one-hot for an object and all zero for background.
        log_var: The log-variance s of the classification task, which must broadcast to [...].
        alpha: A constant factor of the loss.
        gamma: The focusing parameter. The larger it is, the less easy examples weigh.

    Returns:
        The loss of each example, [...].
    """
    if jnp.shape(logits)[-1] < 2:
        raise ValueError("A softmax without a background class needs at least two taxa.")
    s = _float32(log_var)[..., None]
    log_p, log_not_p = _log_softmax(_float32(logits))
    true, other = _softmax_focal(log_p, s, gamma), _focal(log_not_p, log_p, s, gamma)
    return alpha * jnp.where(jnp.asarray(targets) > 0.5, true, other).sum(-1)


def _focal(log_right: jax.Array, log_wrong: jax.Array, s: jax.Array, gamma: float) -> jax.Array:
    precision = jnp.exp(-s)
    return jnp.exp(gamma * (precision * log_wrong - s / 2)) * (s / 2 - precision * log_right)


def _softmax_focal(log_p: jax.Array, s: jax.Array, gamma: float) -> jax.Array:
    log_q = jnp.exp(-s) * log_p - s / 2
    # The floor keeps the gradient finite at q = 1 when γ < 1.
    return -(jnp.maximum(jnp.abs(jnp.expm1(log_q)), 1e-30) ** gamma) * log_q


def _log_softmax(logits: jax.Array) -> tuple[jax.Array, jax.Array]:
    """log p and log(1 − p), both accurate when one class takes nearly all the probability."""
    is_top = jnp.arange(logits.shape[-1]) == logits.argmax(-1, keepdims=True)
    shifted = logits - jnp.where(is_top, logits, 0).sum(-1, keepdims=True)
    log_rest = jax.nn.logsumexp(jnp.where(is_top, -1e30, shifted), axis=-1, keepdims=True)
    log_total = jnp.log1p(jnp.exp(log_rest))
    log_p = shifted - log_total
    # Any other class has p ≤ ½, where log1p is safe.
    log_not_p = jnp.log1p(-jnp.exp(jnp.where(is_top, -1, log_p)))
    return log_p, jnp.where(is_top, log_rest - log_total, log_not_p)


def _log_erfc(x: jax.Array) -> jax.Array:
    """For x ≥ 0. Past 6, where erfc nears underflow, an asymptotic series is exact in float32."""
    near, far = jnp.minimum(x, 6), jnp.maximum(x, 6)
    u = 1 / (2 * far**2)
    series = -(far**2) - jnp.log(far * math.sqrt(math.pi)) + jnp.log1p(-u + 3 * u**2 - 15 * u**3)
    return jnp.where(x < 6, jnp.log(erfc(near)), series)


def _float32(values: ArrayLike) -> jax.Array:
    return jnp.asarray(values, jnp.float32)
