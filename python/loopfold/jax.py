"""Exact inference as differentiable functions for JAX. They work under `jit`, `vmap` and `grad`.

The arithmetic is in float64 on the CPU, by a callback. Results have the type of the potentials.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from . import _layer
from ._layer import Kernel
from ._optional import require

require("jax", "jax")

import jax
import jax.numpy as jnp
from jax import Array

__all__ = ["Layer"]


def _call(
    function: Callable[..., Any], endings: Sequence[tuple[int, ...]], dtype: Any, *inputs: Any
) -> list[Array]:
    """Calls the kernel for results with the axes of the batch, and then these."""

    def run(*given: Any) -> list[Any]:
        found = function(*jax.tree.map(np.asarray, given))
        return [each.astype(dtype) for each in (found if isinstance(found, list) else [found])]

    batch = Kernel.batch_shape(inputs[0], inputs[1], jax.tree.leaves(inputs[2:]))
    results = [jnp.empty(batch + ending, dtype) for ending in endings]
    return list(jax.pure_callback(run, results, *inputs, vmap_method="expand_dims"))


def _floats(
    function: Callable[..., Any], endings: Sequence[tuple[int, ...]], *inputs: Any
) -> list[Array]:
    return _call(function, endings, jnp.result_type(float, *inputs[2]), *inputs)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _moments(kernel: Kernel, labels: Any, mask: Any, tables: list[Array]) -> list[Array]:
    """Log Z, and its gradient for each member of the batch."""
    return _floats(
        kernel.moments, [(), *(block.shape[-2:] for block in tables)], labels, mask, tables
    )


def _moments_forward(
    kernel: Kernel, labels: Any, mask: Any, tables: list[Array]
) -> tuple[list[Array], Any]:
    found = _moments(kernel, labels, mask, tables)
    return found, (labels, mask, tables, found[1:])


def _moments_backward(kernel: Kernel, saved: Any, slopes: list[Array]) -> tuple[Any, ...]:
    labels, mask, tables, marginals = saved
    changes = _floats(
        kernel.hessian_product,
        [block.shape[-2:] for block in tables],
        labels,
        mask,
        tables,
        slopes[1:],
    )

    def gradient(block: Array, marginal: Array, change: Array) -> Array:
        shared = tuple(axis for axis, size in enumerate(block.shape) if size == 1)
        return (
            (slopes[0][..., None, None] * marginal + change)
            .sum(shared, keepdims=True)
            .astype(block.dtype)
        )

    return None, None, list(map(gradient, tables, marginals, changes))


_moments.defvjp(_moments_forward, _moments_backward)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _log_z(kernel: Kernel, labels: Any, mask: Any, tables: list[Array]) -> Array:
    return _floats(kernel.log_z, [()], labels, mask, tables)[0]


@_log_z.defjvp
def _log_z_along(kernel: Kernel, inputs: Any, tangents: Any) -> tuple[Array, Any]:
    log_z, *marginals = _moments(kernel, *inputs)
    pairs = zip(marginals, tangents[2], strict=True)
    return log_z, sum((marginal * tangent).sum((-2, -1)) for marginal, tangent in pairs)


class Layer(_layer.Layer[Array]):
    __doc__ = _layer.Layer.__doc__

    def _array(self, given: Any) -> Array:
        return jnp.asarray(given)

    def _broadcast(self, array: Array, shape: tuple[int, ...]) -> Array:
        return jnp.broadcast_to(array, shape)

    def _difference(self, part: Array, whole: Array) -> Array:
        is_possible = part > -jnp.inf
        return jnp.where(is_possible, part - jnp.where(is_possible, whole, 0), -jnp.inf)

    def _log_z(self, labels: Any, mask: Any, tables: list[Array]) -> Array:
        return _log_z(self._kernel, labels, mask, _inexact(tables))

    def _moments(self, labels: Any, mask: Any, tables: list[Array]) -> Sequence[Array]:
        return _moments(self._kernel, labels, mask, _inexact(tables))

    def _decode(self, labels: Any, mask: Any, tables: list[Array]) -> Array:
        return _call(
            self._kernel.decode,
            [self._shapes[0][:1]],
            np.int32,
            labels,
            mask,
            jax.lax.stop_gradient(tables),
        )[0]


def _inexact(tables: list[Array]) -> list[Array]:
    return [block.astype(jnp.result_type(float, *tables)) for block in tables]
