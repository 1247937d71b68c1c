"""A CRF's loss and its gradient on a chain, beside pytorch-crf."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import loopfold as lf
import torch
from torchcrf import CRF

from .harness import Row, best_time


def _chain(batch: int, length: int, states: int, target: str) -> Iterator[Row]:
    torch.manual_seed(0)
    peer, layer = (
        CRF(states, batch_first=True).double(),
        lf.torch.Layer([states] * length, [(v, v + 1) for v in range(length - 1)]),
    )
    torch.nn.init.zeros_(peer.start_transitions)
    torch.nn.init.zeros_(peer.end_transitions)
    unary = torch.randn(batch, length, states, dtype=torch.float64, requires_grad=True)
    labels, table = torch.randint(states, (batch, length)), peer.transitions

    def ours() -> Any:
        return torch.autograd.grad(
            layer.log_probability(unary, table, labels=labels).sum(), [unary, table]
        )

    def theirs() -> Any:
        return torch.autograd.grad(peer(unary, labels), [unary, table])

    assert all(torch.allclose(a, b) for a, b in zip(ours(), theirs(), strict=True))
    assert layer.decode(unary, table).tolist() == peer.decode(unary)
    yield Row(
        f"CRF, {batch} chains of {length}, {states} states, forward and back",
        best_time(ours),
        "pytorch-crf",
        best_time(theirs),
        target,
    )
    with torch.no_grad():
        times = best_time(lambda: layer.decode(unary, table)), best_time(lambda: peer.decode(unary))
    yield Row("– decoding", times[0], "pytorch-crf", times[1], "2×")
    peer, unary = peer.float(), unary.detach().float().requires_grad_()
    yield Row("– in float32", best_time(ours), "pytorch-crf", best_time(theirs), "2×")


def layers() -> Iterator[Row]:
    torch.set_num_threads(1)
    yield from _chain(64, 100, 16, "3×")


COMPARISONS = [layers]
