"""Muon (Jordan et al., 2024): momentum that is orthogonalised by Newton–Schulz iteration.

optax's version works on the whole matrix in every round. This one works on its Gram matrix, which
for a 3 × 3 layer is a ninth of the size, and that matters on a CPU.
"""

import functools

import jax
import jax.numpy as jnp
import optax

MOMENTUM = 0.9
ROUNDS = 4
POLYNOMIAL = (3.4445, -4.7750, 2.0315)  # σ → aσ + bσ³ + cσ⁵ lifts small values towards 1
STEP_RMS = 0.5  # tuned so that one rate suits both these layers and those that Adam trains
TINY = 1e-20

# Rounded as a GPU does by default, the Gram matrix gets negative eigenvalues, which would explode.
_product = functools.partial(jnp.matmul, precision="highest")


def muon(rate: jax.typing.ArrayLike, weight_decay: float) -> optax.GradientTransformation:
    return optax.chain(
        optax.trace(MOMENTUM, nesterov=True),
        optax.stateless_with_tree_map(lambda update, _: STEP_RMS * orthogonalised(update)),
        optax.add_decayed_weights(weight_decay),
        optax.scale_by_learning_rate(rate),
    )


def orthogonalised(kernel: jax.Array) -> jax.Array:
    """[..., O] with the same singular vectors, singular values alike, and a mean square of 1."""
    matrix = kernel.reshape(-1, kernel.shape[-1])
    is_tall = matrix.shape[0] >= matrix.shape[1]
    tall = _unit(matrix if is_tall else matrix.T)
    gram = _product(jax.lax.optimization_barrier(tall.T), tall)  # see convolution._transposed
    identity, (a, b, c) = jnp.eye(len(gram)), POLYNOMIAL

    def one_round(_: int, pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        gram, mixing = pair
        factor = a * identity + b * gram + c * _product(gram, gram)
        return _product(_product(factor, gram), factor), _product(mixing, factor)

    _, mixing = jax.lax.fori_loop(0, ROUNDS, one_round, (_unit(gram), identity))
    even = _unit(_product(tall, mixing)) * kernel.size**0.5
    return (even if is_tall else even.T).reshape(kernel.shape)


def _unit(matrix: jax.Array) -> jax.Array:
    return matrix * jax.lax.rsqrt(jnp.sum(matrix**2) + TINY)
