"""The torch and JAX layers, against enumeration in each library and against finite differences."""

import itertools
import pickle

import jax
import jax.numpy as jnp
import loopfold as lf
import numpy as np
import pytest
import torch
from jax.test_util import check_grads
from truth import assert_close

jax.config.update("jax_enable_x64", True)
# A ring with a chord, a factor on three, a second unary factor and a variable of one state.
COUNTS = [3, 3, 3, 3, 2, 1]
EDGES, TRIPLES, MORE = [[0, 1], [2, 1], [2, 3], [3, 0], [0, 2]], [[4, 1, 3]], [[2]]
ALL = torch.tensor(list(itertools.product(*map(range, COUNTS))))
LABELS = np.array([[0, -1, 2, -1, 1, 0], [1, 1, 0, 2, 0, 0], [-1] * 6])
MASK = np.array([[1, 1, 1, 1, 1, 1], [1, 0, 1, 1, 1, 0], [1, 1, 1, 0, 0, 1]], dtype=bool)


def potentials(shared, spread=1.0, zeros=0.0):
    rng = np.random.default_rng(0)
    shapes = (3, 6, 3), (3, 3) if shared else (3, 5, 3, 3), (1, 2, 3, 3), (3, 1, 3)
    arrays = [spread * rng.normal(size=shape) for shape in shapes]
    arrays[1][rng.random(arrays[1].shape) < zeros] = -np.inf
    return [torch.tensor(array, requires_grad=True) for array in arrays]


def scores(tables, labels, mask):
    """The log weight of every assignment in each member of the batch."""
    mask = torch.ones(3, 6, dtype=bool) if mask is None else torch.tensor(mask)
    total = torch.where((mask[:, None] | (ALL == 0)).all(-1), 0.0, -torch.inf)
    for block, scopes in zip(tables, [[[v] for v in range(6)], EDGES, TRIPLES, MORE], strict=True):
        block = block.expand(3, len(scopes), *block.shape[-len(scopes[0]) :])
        for at, scope in enumerate(scopes):
            own = block[(slice(None), at, *ALL[:, scope].T)]
            total = total + torch.where(mask[:, scope].all(-1, keepdim=True), own, 0)
    if labels is None:
        return total
    given = torch.tensor(labels)[:, None]
    return torch.where(((given < 0) | (given == ALL) | ~mask[:, None]).all(-1), total, -torch.inf)


@pytest.fixture(scope="module")
def layer():
    return pickle.loads(pickle.dumps(lf.torch.Layer(COUNTS, EDGES, TRIPLES, MORE)))


@pytest.mark.parametrize("mask", [None, MASK])
@pytest.mark.parametrize("labels", [None, LABELS])
@pytest.mark.parametrize(("shared", "spread"), [(False, 1), (True, 1), (False, 800)])
def test_torch_matches_enumeration(layer, shared, spread, labels, mask):
    tables, given = potentials(shared, spread), {"labels": labels, "mask": mask}
    truth = scores(tables, labels, mask)
    present = torch.ones(3, 6) if mask is None else torch.tensor(mask)
    marginals = (
        torch.einsum("ba,avs->bvs", truth.softmax(1), torch.eye(3).double()[ALL])
        * present[..., None]
    )
    pairs = [
        (layer.log_z(*tables, **given), truth.logsumexp(1)),
        (layer.marginals(*tables, **given), marginals),
    ]
    for found, expected in pairs:
        assert_close(found.detach(), expected.detach())
        slope = torch.randn(found.shape, generator=torch.Generator().manual_seed(0)).double()
        ours, theirs = (
            torch.autograd.grad(each, tables, slope, retain_graph=True)
            for each in (found, expected)
        )
        for a, b in zip(ours, theirs, strict=True):
            assert_close(a, b)
    with torch.no_grad():
        assert_close(layer.log_z(*tables, **given), truth.logsumexp(1))
        edges = layer.factor_marginals(*tables, **given)[0]
        assert_close(edges[0, 1].sum(0), marginals[0, 1])
    assert torch.equal(
        layer.decode(*tables, **given), torch.where(present > 0, ALL[truth.argmax(1)], -1)
    )


@pytest.mark.parametrize("shared", [False, True])
def test_gradcheck(layer, shared):
    tables = potentials(shared)

    def log_probability(*tables):
        return layer.log_probability(*tables, labels=LABELS, mask=MASK)

    assert torch.autograd.gradcheck(log_probability, tables)
    assert torch.autograd.gradgradcheck(log_probability, tables)
    assert torch.autograd.gradcheck(layer.marginals, tables)
    assert torch.autograd.gradcheck(lambda *tables: tuple(layer.factor_marginals(*tables)), tables)


def test_gradients_are_finite_at_minus_infinity(layer):
    tables = potentials(False, zeros=0.25)
    with torch.no_grad():
        tables[0][2, 0] = -torch.inf
    found = layer.log_probability(*tables, labels=LABELS)
    assert found[2] == -torch.inf
    marginals = layer.marginals(*tables)
    assert not marginals[2].any()
    assert (layer.decode(*tables)[2] == -1).all()
    entropy = torch.special.entr(marginals[:2, :4]).sum()
    for slopes in (torch.autograd.grad(each, tables) for each in (found.sum(), entropy)):
        assert all(slope.isfinite().all() for slope in slopes)
        assert not slopes[1][tables[1].isinf()].any()


def test_types_shapes_and_threads():
    chain = lf.torch.Layer([4] * 200, [[v, v + 1] for v in range(199)])
    unary, table = torch.randn(2, 30, 200, 4), torch.randn(4, 4)
    lf.set_num_threads(1)
    serial = chain.marginals(unary, table)
    lf.set_num_threads(3)
    assert torch.equal(chain.marginals(unary, table), serial)
    assert (serial.dtype, serial.shape) == (torch.float32, unary.shape)
    assert chain.log_z(unary[0, 0].bfloat16(), table.bfloat16()).dtype == torch.bfloat16
    assert chain.log_z(unary[:0], table).shape == (0, 30)
    assert torch.equal(chain.log_z(unary, table.T.contiguous().T), chain.log_z(unary, table))
    alone = lf.torch.Layer([4], np.empty((0, 2), dtype=int))
    assert_close(alone.log_z(torch.zeros(1, 4), table), np.log(4), 1e-6)
    for arguments, labels, message in [
        ((unary,), None, "takes 2 arrays"),
        ((unary, table[:3]), None, r"not \(..., 199, 4, 4\)"),
        ((unary, torch.zeros(7, 1, 4, 4)), None, "broadcast"),
        ((unary * torch.nan, table), None, "NaN"),
        ((unary, table), [4] * 200, "neither a state"),
        ((unary, table), [0] * 3, "labels has shape"),
    ]:
        with pytest.raises(lf.LoopfoldError, match=message):
            chain.log_z(*arguments, labels=labels)


@pytest.mark.parametrize("shared", [False, True])
def test_jax_matches_torch_under_jit_vmap_and_grad(layer, shared):
    twin, tables = lf.jax.Layer(COUNTS, EDGES, TRIPLES, MORE), potentials(shared, zeros=0.1)
    arrays, given = (
        [jnp.asarray(each.detach()) for each in tables],
        {"labels": LABELS * [[1], [0], [1]], "mask": MASK},
    )
    for name in "log_z", "log_probability", "marginals":
        expected, query = getattr(layer, name)(*tables, **given), getattr(twin, name)
        assert_close(jax.jit(query)(*arrays, **given), expected.detach())
        slopes = jax.jit(jax.grad(lambda all, query=query: jnp.tanh(query(*all, **given)).sum()))(
            arrays
        )
        for ours, theirs in zip(
            slopes, torch.autograd.grad(expected.tanh().sum(), tables), strict=True
        ):
            assert_close(ours, theirs)
    assert np.array_equal(jax.jit(twin.decode)(*arrays), layer.decode(*tables))

    def one(unary, edges, more, labels):
        return twin.log_z(unary, edges, arrays[2], more, labels=labels)

    axes, inputs = (0, None if shared else 0, 0, 0), (arrays[0], arrays[1], arrays[3], LABELS)
    assert_close(jax.vmap(one, axes)(*inputs), twin.log_z(*arrays, labels=LABELS))
    assert_close(
        jax.jit(jax.vmap(jax.grad(one), axes))(*inputs), twin.marginals(*arrays, labels=LABELS)
    )


def test_jax_derivatives_match_finite_differences():
    twin = lf.jax.Layer(COUNTS, EDGES, TRIPLES, MORE)
    arrays = [jnp.asarray(each.detach()) for each in potentials(True)]
    check_grads(twin.log_z, arrays, 1, ["fwd", "rev"])
    check_grads(twin.log_z, arrays, 2, ["rev"])
    assert twin.log_z(*(each.astype("float32") for each in arrays)).dtype == "float32"
