"""Where the nodes of a picture go. Neighbours end up about one unit apart."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._arrays import Floats, Integers


def layered(count: int, arcs: Integers) -> Floats:
    """Parents above their children, each layer ordered so that few arcs cross."""
    parents, children = arcs.T
    depth = np.zeros(count, dtype=int)
    for _ in range(count):
        np.maximum.at(depth, children, depth[parents] + 1)
    # A node with more arcs below than above moves down to just above its first child.
    for node in np.argsort(-depth):
        below = depth[children[parents == node]]
        depth[node] = below.min() - 1 if len(below) > (children == node).sum() else depth[node]
    x, degree = np.arange(count, dtype=float), np.bincount(arcs.ravel(), minlength=count)
    for _ in range(30):
        for level in np.unique(depth):
            layer = np.flatnonzero(depth == level)
            pull = np.bincount(arcs.ravel(), x[arcs[:, ::-1].ravel()], count)
            x[layer] = _spread((pull + 0.1 * x.mean())[layer] / (degree + 0.1)[layer])
    return np.column_stack([x, -depth])


def _spread(wanted: Floats) -> Floats:
    """Places near those wanted, in their order and at least one apart."""
    order = np.argsort(wanted, kind="stable")
    slack, places = wanted[order] - np.arange(len(order)), np.empty(len(order))
    rising = (np.maximum.accumulate(slack) + np.minimum.accumulate(slack[::-1])[::-1]) / 2
    places[order] = rising + np.arange(len(order))
    return places


def by_distance(count: int, edges: Integers) -> Floats:
    """Distances on the page near those in the graph, by stress majorization."""
    hops = np.full((count, count), np.inf)
    hops[tuple(edges.T)] = hops[tuple(edges.T[::-1])] = 1
    np.fill_diagonal(hops, 0)
    for middle in range(count):
        hops = np.minimum(hops, hops[:, middle, None] + hops[middle])
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1
    centring = np.eye(count) - 1 / count
    values, vectors = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    places = np.random.default_rng(0).normal(size=(count, 2)) / 100
    places[:, : min(count, 2)] += (vectors * np.sqrt(abs(values)))[:, :-3:-1]
    weights = np.maximum(hops, 1) ** -2.0
    for _ in range(200):
        gaps = places[:, None] - places
        lengths = np.maximum(np.linalg.norm(gaps, axis=2), 1e-9)
        aims = places + gaps * (hops / lengths)[..., None]
        places = np.einsum("ij,ijk->ik", weights, aims) / weights.sum(axis=1, keepdims=True)
    return places


def uncrossed(faces: Sequence[Sequence[int]], outer: int) -> dict[int, Any]:
    """A drawing in the unit circle of one connected planar graph, with straight edges (Tutte).

    Each face gets a ring of helper nodes and a centre. That makes a triangulation, in which no
    edges cross if every node is at a weighted mean of its neighbours.
    """
    number = {node: at for at, node in enumerate(dict.fromkeys(n for face in faces for n in face))}
    if len(number) <= 2:
        return {node: np.array([at - (len(number) - 1) / 2, 0]) for node, at in number.items()}
    springs: list[tuple[int, int, float]] = []
    count, rim = len(number), [number[node] for node in faces[outer]]
    for at, face in enumerate([number[node] for node in face] for face in faces):
        ring = list(range(count, count + len(face)))
        springs += [(face[turn - 1], face[turn], 1.0) for turn in range(len(face))]
        if at == outer and len(set(face)) == len(face):
            continue
        for turn, helper in enumerate(ring):
            others = [
                face[turn],
                face[turn - 1],
                ring[turn - 1],
                *([] if at == outer else [ring[-1] + 1]),
            ]
            springs += [(helper, other, 1.0 if at == outer else 0.3) for other in others]
        count, rim = count + len(face) + (at != outer), ring if at == outer else rim
    ends, weights = (
        np.array([spring[:2] for spring in springs]),
        np.array([spring[2] for spring in springs]),
    )
    system = np.zeros((count, count))
    np.add.at(system, tuple(ends.T), -weights)
    system += system.T
    np.fill_diagonal(system, -system.sum(axis=1))
    system[rim], fixed = np.eye(count)[rim], np.zeros((count, 2))
    angles = 2 * np.pi * np.arange(len(rim)) / len(rim)
    fixed[rim] = np.column_stack([np.sin(angles), np.cos(angles)])
    places = np.linalg.solve(system, fixed)[: len(number)]
    places = _relaxed(places, np.unique(np.sort(ends[ends.max(axis=1) < len(number)]), axis=0))
    places -= (places.max(axis=0) + places.min(axis=0)) / 2
    return dict(zip(number, places / abs(places).max(), strict=True))


def _relaxed(places: Any, edges: Integers) -> Floats:
    """Evens a drawing out by forces. No node or edge moves half way to another, so none cross."""
    points, (tails, heads) = places @ [1, 1j], edges.T
    ideal = 1.6 / np.sqrt(len(points))
    is_end = (edges == np.arange(len(points))[:, None, None]).any(axis=2)
    for heat in np.linspace(0.2, 0.01, min(400, 30_000 // len(points))):
        along, offsets = points[heads] - points[tails], points[:, None] - points[tails]
        away = offsets - np.clip((offsets / along).real, 0, 1) * along
        gaps = np.where(is_end, np.inf, abs(away))
        pushes = away / gaps * np.minimum(np.maximum(0.7 * ideal - gaps, 0) / gaps, 10) * ideal
        apart = points[:, None] - points
        forces = (apart * (ideal / np.maximum(abs(apart), 1e-3 * ideal)) ** 3).sum(
            axis=1
        ) + 2 * pushes.sum(axis=1)
        room = gaps.min(axis=1)
        for ends, sign in (tails, 1), (heads, -1):
            np.add.at(forces, ends, sign * along * abs(along) / ideal - pushes.sum(axis=0))
            np.minimum.at(room, ends, gaps.min(axis=0))
        steps = heat * 0.5 * forces
        points += steps * np.minimum(1, np.minimum(room / 3, heat * ideal) / (abs(steps) + 1e-300))
    return np.column_stack([points.real, points.imag])
