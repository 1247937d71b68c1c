"""Converters, pictures, notebooks and Dask, against the real libraries."""

import io
import itertools
import re
import subprocess
import sys
from html.parser import HTMLParser

import dask.dataframe as dd
import loopfold as lf
import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pyagrum as gum
import pytest
from distributed import Client
from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
from pgmpy.inference import VariableElimination
from pgmpy.models import DiscreteBayesianNetwork, FactorGraph
from scipy.spatial import Delaunay
from truth import assert_close, assert_log_close, spin_glass

NASTY = "<b onclick='x'>$\\frac{$\x1b[2J"


def net():
    rng, model = (
        np.random.default_rng(0),
        lf.Model({"z": ["b", "a"], "m": ["3", "1", "2"], "a": list("wxyz"), "k": 2}),
    )
    for child, parents in ("a", ["m", "z"]), ("z", []), ("m", ["z"]), ("k", ["z", "a", "m"]):
        shape = [len(model.states(name)) for name in parents]
        model.add_cpt(child, parents, rng.dirichlet(np.ones(len(model.states(child))), shape))
    return model


def field():
    rng, model = np.random.default_rng(1), net()
    model.add_variable("alone", 3)
    for scope in ["a", "m"], ["m", "a"], ["k"], []:
        model.add_factor(scope, rng.random([len(model.states(name)) for name in scope]))
    return model


@pytest.mark.parametrize("library", ["pgmpy", "pyagrum", "networkx"])
@pytest.mark.parametrize("build", [net, field])
def test_a_round_trip_keeps_names_states_and_axes(library, build):
    model = build()
    back = getattr(lf, f"from_{library}")(getattr(lf, f"to_{library}")(model))
    assert [(v, back.states(v)) for v in back.variables] == [
        (v, model.states(v)) for v in model.variables
    ]
    assert_close(lf.joint(back, model.variables), lf.joint(model, model.variables))
    assert_log_close(lf.log_z(back), lf.log_z(model))
    assert back.is_bayes_net == model.is_bayes_net
    assert not model.is_bayes_net or {f.scope for f in back.factors} == {
        f.scope for f in model.factors
    }


@pytest.mark.parametrize("build", [net, field])
def test_the_other_libraries_give_our_answers(build):
    model, evidence = build(), {"m": "1", "k": "0"}
    expected = lf.infer(model, evidence)["a"]
    theirs = VariableElimination(lf.to_pgmpy(model)).query(["a"], evidence, show_progress=False)
    assert theirs.state_names["a"] == list("wxyz")
    assert_close(theirs.values / theirs.values.sum(), expected)
    engine = (gum.LazyPropagation if model.is_bayes_net else gum.ShaferShenoyMRFInference)(
        lf.to_pyagrum(model)
    )
    engine.setEvidence(evidence)
    assert_close(engine.posterior("a").toarray(), expected)


def test_models_made_in_the_other_libraries():
    source = DiscreteBayesianNetwork([("rain", 7)])
    with pytest.raises(lf.InvalidModelError, match="no table"):
        lf.from_pgmpy(source)
    # The child lists its parent's states in another order.
    source.add_cpds(
        TabularCPD("rain", 2, [[0.8], [0.2]], state_names={"rain": ["no", "yes"]}),
        TabularCPD(
            7, 2, [[0.1, 0.7], [0.9, 0.3]], ["rain"], [2], {"rain": ["yes", "no"], 7: [0, 1]}
        ),
    )
    assert_close(lf.joint(lf.from_pgmpy(source), ["rain", "7"]), [[0.56, 0.24], [0.02, 0.18]])
    graph, factor = FactorGraph(), DiscreteFactor(["b", "a"], [3, 2], range(6))
    graph.add_edges_from([("a", factor), ("b", factor)])
    graph.add_factors(factor)
    assert_close(lf.joint(lf.from_pgmpy(graph), ["b", "a"]), np.arange(6).reshape(3, 2) / 15)
    gum.initRandom(1)
    source = gum.fastBN("A{x|y|z}->C[1,4]<-B;C->D;A->D")
    assert_close(
        lf.infer(lf.from_pyagrum(source), {"D": "1"})["C"],
        gum.getPosterior(source, target="C", evs={"D": 1}).toarray(),
    )
    assert lf.from_networkx(nx.DiGraph([(1, 2), (3, 2)]), ["u", "v", "w"]).factors[1].shape == (
        3,
        3,
        3,
    )
    ring = nx.cycle_graph(5)
    nx.set_edge_attributes(ring, np.array([[2, 1], [1, 2]]), "table")
    assert_log_close(lf.log_z(lf.from_networkx(ring)), np.log(3**5 + 1))
    for convert in lf.to_pgmpy, lf.to_pyagrum:
        with pytest.raises(lf.InvalidModelError, match="range"):
            convert(spin_glass(2, 2, coupling=1e4))


@pytest.mark.parametrize(
    ("missing", "call", "extra"),
    [
        ("torch", "lf.torch", "torch"),
        ("jax", "lf.jax", "jax"),
        ("matplotlib", "lf.plot", "plot"),
        ("pgmpy", "lf.to_pgmpy(lf.Model())", "pgmpy"),
        ("pyagrum", "lf.to_pyagrum(lf.Model())", "pyagrum"),
        ("networkx", "lf.to_networkx(lf.Model())", "networkx"),
    ],
)
def test_a_missing_library_names_its_extra(missing, call, extra):
    script = f"import sys; sys.modules[{missing!r}] = None; import loopfold as lf; {call}"
    assert (
        f"extra [{extra}]"
        in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    )


def drawn(figure):
    """The texts of a figure that can be rendered."""
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    plt.close(figure)
    return [text.get_text() for axis in figure.axes for text in axis.texts]


def test_a_picture_of_a_model_shows_its_posteriors():
    for model in net(), field():
        texts = drawn(lf.plot.model(model, {"k": "1"}))
        assert {f"{p:.1%}" for p in lf.infer(model, {"k": "1"})["a"]} | {"100.0%", "a", "w"} <= set(
            texts
        )
    odd = lf.Model({NASTY: [NASTY, "$a$"], "many": 100})
    assert "95 others" in drawn(lf.plot.model(odd, lf.infer(odd, targets=[0, 1])))
    assert drawn(lf.plot.model(lf.Model())) == []
    with pytest.raises(lf.TooLargeError):
        lf.plot.model(spin_glass(30, 30))


@pytest.mark.parametrize("seed", range(12))
def test_an_embedding_is_drawn_without_crossings(seed):
    rng = np.random.default_rng(seed)
    corners = Delaunay(rng.random((16, 2))).simplices
    edges = np.concatenate([corners[:, :2], corners[:, 1:], corners[:, ::2]])
    figure = lf.plot.embedding(edges[rng.random(len(edges)) < [0.2, 0.35, 1][seed % 3]])
    segments = np.array(figure.axes[0].collections[1].get_segments()) @ [1, 1j]
    drawn(figure)

    def parts(a, b):
        sides = ((b - a[0]) * np.conj(a[1] - a[0])).imag
        return sides[0] * sides[1] < 0 and not set(a) & set(b)

    assert abs(np.diff(segments)).min() > 1e-6
    assert not any(parts(a, b) and parts(b, a) for a, b in itertools.combinations(segments, 2))


def test_a_picture_of_convergence():
    found = lf.infer(spin_glass(4, 4), method="lbp")
    figure = lf.plot.convergence({NASTY: found})
    assert_close(figure.axes[0].lines[0].get_ydata(), found.residuals)
    drawn(figure)
    fit = lf.fit(field(), lf.sample(field(), 500, seed=0), l2=1)
    figure = lf.plot.convergence(fit)
    assert_close(figure.axes[0].lines[0].get_ydata(), fit.history / 500)
    drawn(figure)


def test_things_print_briefly_and_escaped():
    model = lf.Model(
        {NASTY + "x" * 10_000: [NASTY, "y" * 10_000], "many": 5000}
        | {str(v): 2 for v in range(5000)}
    )
    model.add_factor([0, 2], np.eye(2) + 1)
    shown = (
        model,
        lf.compile(model, [0]),
        lf.infer(model),
        lf.map(model),
        lf.predict(model, np.full((20, 5002), -1)),
    )
    for thing in shown:
        assert len(repr(thing)) < 1000
        assert "\x1b" not in repr(thing) + thing._repr_html_()
        assert len(thing._repr_html_()) < 15_000
        parser, tags = HTMLParser(), []
        parser.handle_starttag = lambda tag, attributes, tags=tags: tags.extend(
            [tag, *dict(attributes)]
        )
        parser.feed(thing._repr_html_())
        assert set(tags) <= {"div", "b", "table", "tr", "th", "td", "span", "style", "class"}
        assert tags.count("b") == 1
        assert re.search("&lt;b onclick", thing._repr_html_())


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_cluster_gives_the_answers_of_one_machine():
    rng, model = np.random.default_rng(0), net()
    rows = lf.sample(model, 3000, seed=0)
    rows[rng.random(rows.shape) < 0.1] = -1
    frame = pd.DataFrame(model.decode(rows), columns=model.variables).assign(n=rng.random(3000))
    parts = dd.from_pandas(frame, npartitions=10)
    with Client(
        n_workers=2, threads_per_worker=1, processes=True, dashboard_address=None, host="127.0.0.1"
    ):
        for solver in lf.compile(model).predict, lambda *a, **k: lf.predict(model, *a, **k):
            pd.testing.assert_frame_equal(
                solver(parts, "a", ignore="n").compute(), solver(frame, "a", ignore="n").to_frame()
            )
        assert_close(
            lf.log_likelihood(model, parts, ignore="n").compute(),
            lf.log_likelihood(model, frame, ignore="n"),
        )
        assert (
            lf.impute(model, parts, ignore="n").compute() == lf.impute(model, frame, ignore="n")
        ).all(axis=None)
        start = lf.structure(parts, edges=[("z", "m"), ("m", "a"), ("a", "k")])
        assert start.states("a") == tuple("wxyz")
        for each in model, start:
            there, here = (
                lf.fit(each, given, weights="n", tolerance=1e-4) for given in (parts, frame)
            )
            assert_close(there.history, here.history, 1e-6)
            assert_close(there.model.parameters, here.model.parameters, 1e-6)
        with pytest.raises(lf.UnknownStateError, match=r"partition \d+, row 0"):
            lf.fit(model, parts.assign(z="c"), weights="n")
