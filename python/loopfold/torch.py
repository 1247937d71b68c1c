"""Exact inference as a differentiable layer for PyTorch.

The arithmetic is in float64 on the CPU. Results have the type and the device of the potentials.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import inf
from typing import Any

from . import _layer
from ._optional import require

require("torch", "torch")

import torch
from torch import Tensor

__all__ = ["Layer"]


def _numpy(tensor: Tensor | None) -> Any:
    if tensor is None:
        return None
    local = tensor.detach().cpu()
    # NumPy has no bfloat16.
    return (local.float() if local.dtype == torch.bfloat16 else local).numpy()


def _arrays(
    labels: Tensor | None, mask: Tensor | None, tables: Sequence[Tensor]
) -> tuple[Any, Any, list[Any]]:
    return _numpy(labels), _numpy(mask), [_numpy(block) for block in tables]


def _like(array: Any, tables: Sequence[Tensor]) -> Tensor:
    dtype = reduce(torch.promote_types, (block.dtype for block in tables))
    return (
        torch.from_numpy(array)
        .to(dtype if dtype.is_floating_point else torch.get_default_dtype())
        .to(tables[0].device)
    )


class _HessianProduct(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, kernel: _layer.Kernel, labels: Any, mask: Any, *both: Tensor
    ) -> tuple[Tensor, ...]:
        tables, direction = both[: len(both) // 2], both[len(both) // 2 :]
        found = kernel.hessian_product(
            *_arrays(labels, mask, tables), [_numpy(each) for each in direction]
        )
        return tuple(_like(each, tables) for each in found)

    @staticmethod
    def backward(ctx: Any, *_: Any) -> Any:
        raise NotImplementedError("loopfold has two derivatives of log Z, and one of the marginals")


class _Moments(torch.autograd.Function):
    """Log Z, and its gradient for each member of the batch."""

    @staticmethod
    def forward(
        ctx: Any, kernel: _layer.Kernel, labels: Any, mask: Any, *tables: Tensor
    ) -> tuple[Tensor, ...]:
        found = tuple(
            _like(each, tables) for each in kernel.moments(*_arrays(labels, mask, tables))
        )
        ctx.kernel = kernel
        ctx.save_for_backward(labels, mask, *tables, *found[1:])
        ctx.set_materialize_grads(False)
        return found

    @staticmethod
    def backward(ctx: Any, *slopes: Any) -> tuple[Tensor | None, ...]:
        (by_log_z, *by_marginals), (labels, mask, *saved) = slopes, ctx.saved_tensors
        tables, marginals = saved[: len(by_marginals)], saved[len(by_marginals) :]
        parts = [
            each * (0 if by_log_z is None else by_log_z[..., None, None]) for each in marginals
        ]
        if any(slope is not None for slope in by_marginals):
            pairs = zip(by_marginals, marginals, strict=True)
            direction = [
                torch.zeros_like(each) if slope is None else slope for slope, each in pairs
            ]
            changes = _apply(_HessianProduct, ctx.kernel, labels, mask, *tables, *direction)
            parts = [part + change for part, change in zip(parts, changes, strict=True)]
        summed = (
            part.sum_to_size(block.shape).to(block.device)
            for part, block in zip(parts, tables, strict=True)
        )
        return None, None, None, *summed


def _apply(function: Any, *arguments: Any) -> tuple[Tensor, ...]:
    return tuple(function.apply(*arguments))


class Layer(_layer.Layer[Tensor]):
    __doc__ = _layer.Layer.__doc__

    def _array(self, given: Any) -> Tensor:
        return torch.as_tensor(given)

    def _broadcast(self, array: Tensor, shape: tuple[int, ...]) -> Tensor:
        return array.expand(shape)

    def _difference(self, part: Tensor, whole: Tensor) -> Tensor:
        return torch.where(part > -inf, part - whole, -inf)

    def _log_z(self, labels: Any, mask: Any, tables: list[Tensor]) -> Tensor:
        if torch.is_grad_enabled() and any(block.requires_grad for block in tables):
            return self._moments(labels, mask, tables)[0]
        return _like(self._kernel.log_z(*_arrays(labels, mask, tables)), tables)

    def _moments(self, labels: Any, mask: Any, tables: list[Tensor]) -> Sequence[Tensor]:
        return _apply(_Moments, self._kernel, labels, mask, *tables)

    def _decode(self, labels: Any, mask: Any, tables: list[Tensor]) -> Tensor:
        return torch.from_numpy(self._kernel.decode(*_arrays(labels, mask, tables))).to(
            tables[0].device
        )
