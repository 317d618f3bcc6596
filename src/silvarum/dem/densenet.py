"""A small DenseNet (Huang et al. 2017) with spatial attention (Woo et al. 2018), on patches. Needs JAX."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from threading import Lock
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

GROWTH = 8  # channels that each layer adds
BATCH, SMALL_BATCH = 64, 16
EPOCHS = 30
LEAST_STEPS, MOST_STEPS = 200, 3000
_CHUNK = 128  # patches a call; one fixed shape compiles once
_ADAM = optax.scale_by_adam()


def train(
    patches: np.ndarray, target: np.ndarray, *, layers: int, rate: float, attention: bool, seed: int
) -> list[np.ndarray]:
    """The filters of the dense layers and, last, of the attention gate. Inputs are standardised.

    Searches ask for the same few networks again and again, so each is trained once in a process.
    """
    digest = hashlib.blake2b(np.ascontiguousarray(patches).data)
    digest.update(target.tobytes())
    network = _remembered(digest.digest(), patches.shape, layers, rate, attention, seed, MOST_STEPS)
    with network.lock:
        if not network.filters:
            network.filters = _trained(patches, target, layers, rate, attention, seed)
    return [weights.copy() for weights in network.filters]


@dataclass
class _RememberedNetwork:
    lock: Lock = field(default_factory=Lock)
    filters: list[np.ndarray] = field(default_factory=list)


@lru_cache(maxsize=1024)  # of some 20 kB each
def _remembered(*key: object) -> _RememberedNetwork:
    return _RememberedNetwork()


def _trained(
    patches: np.ndarray, target: np.ndarray, layers: int, rate: float, attention: bool, seed: int
) -> list[np.ndarray]:
    random = np.random.default_rng(seed)
    widths = patches.shape[-1] + GROWTH * np.arange(layers + 1)
    filters = [_random_filter(random, width, GROWTH) for width in widths[:-1]] + [
        _random_filter(random, 2, 1)
    ]
    parameters = (filters, np.zeros(2 * widths[-1] + 1, np.float32))
    moments = _ADAM.init(parameters)
    steps, size = EPOCHS * len(target) // BATCH, BATCH
    if steps < LEAST_STEPS:  # few points need the steps all the same, but not the extra epochs
        steps, size = LEAST_STEPS, SMALL_BATCH
    for batch in random.integers(len(target), size=(min(steps, MOST_STEPS), size)):
        parameters, moments = _step(parameters, moments, patches[batch], target[batch], rate, attention)
    return [np.asarray(weights) for weights in parameters[0]]


def features(filters: Sequence[np.ndarray], patches: np.ndarray, attention: bool) -> np.ndarray:
    """Each channel at the patch's centre, and averaged over the patch."""
    padded = np.pad(patches, [(0, -len(patches) % _CHUNK), (0, 0), (0, 0), (0, 0)])
    chunks = np.split(padded, len(padded) // _CHUNK)
    return np.concatenate([_features(list(filters), chunk, attention) for chunk in chunks])[: len(patches)]


def _random_filter(random: np.random.Generator, inputs: int, outputs: int) -> np.ndarray:
    """A 3 x 3 filter with He's scale. Its extra input is a constant, and so carries the bias."""
    return random.normal(0, np.sqrt(2 / (9 * inputs)), (3, 3, inputs + 1, outputs)).astype(np.float32)


def _convolve(maps: jax.Array, weights: jax.Array) -> jax.Array:
    maps = jnp.concatenate([maps, jnp.full_like(maps[..., :1], 0.1)], axis=-1)
    return jax.lax.conv_general_dilated(
        maps, weights, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


@partial(jax.jit, static_argnames="attention")
def _features(filters: list[jax.Array], maps: jax.Array, attention: bool) -> jax.Array:
    for weights in filters[:-1]:
        maps = jnp.concatenate([maps, jax.nn.relu(_convolve(maps, weights))], axis=-1)
    if attention:
        summary = jnp.stack([maps.mean(axis=-1), maps.max(axis=-1)], axis=-1)
        maps = maps * jax.nn.sigmoid(_convolve(summary, filters[-1]))
    centre = maps.shape[1] // 2
    return jnp.concatenate([maps[:, centre, centre], maps.mean(axis=(1, 2))], axis=-1)


@partial(jax.jit, static_argnames="attention")
def _step(
    parameters: Any, moments: Any, patches: jax.Array, target: jax.Array, rate: float, attention: bool
) -> tuple[Any, Any]:
    def loss(parameters: Any) -> jax.Array:
        filters, head = parameters
        return optax.huber_loss(_features(filters, patches, attention) @ head[1:] + head[0], target).mean()

    direction, moments = _ADAM.update(jax.grad(loss)(parameters), moments)
    return jax.tree.map(lambda weights, change: weights - rate * change, parameters, direction), moments
