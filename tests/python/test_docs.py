"""The examples in the README, the docs and `examples/` run, and print what they say."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

import loopfold as lf
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

# Other libraries warn of their own future.
STRICT = ["-Werror", "-Wignore::DeprecationWarning", "-Wignore::FutureWarning"]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def pages_with(*languages):
    found = [page for page in PAGES if any(blocks(page, language) for language in languages)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)


@pages_with("python")
def test_python_blocks(page):
    """A comment after `print(...)` is what that line prints."""
    source = "\n".join(blocks(page, "python"))
    expected = re.findall(r"^\s*print\(.*\)  # (.*)$", source, re.M)
    printed = subprocess.check_output([sys.executable, *STRICT, "-c", source], text=True)
    assert printed.splitlines() == expected


@pages_with("console")
def test_shell_blocks(page):
    for block in blocks(page, "console"):
        for command, expected in re.findall(r"^\$ (.*)\n((?:[^$].*\n|\n)*)", block, re.M):
            printed = subprocess.check_output(
                [sys.executable, "-m", *shlex.split(command)], text=True
            )
            assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), (
                printed
            )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("denoise", r"\d\d\.\d% noisy, 0\.\d% by loopy BP, 0\.\d% by MAP\n.*optimal: True"),
        ("temperatures", "closed form: True"),
        ("stereo", r"[5-9]\d\.\d% alone, 0\.\d% by MAP"),
        ("oscillation", r"damping 0: converged False\ndamping 0.5: converged True"),
    ],
)
def test_examples(name, expected):
    printed = subprocess.check_output([sys.executable, f"examples/{name}.py"], text=True)
    assert re.search(expected, printed), printed
    assert Path(f"{name}.png").stat().st_size > 5000


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("learn", r"Fit by em, converged.*'yes': 0\.5"),
        ("crf", r"7\d% by each position alone, [89]\d% by the CRF"),
        ("rna", r"GOP: True\n\S+\n([ACGU]{33}GAA[ACGU]{37}CCA\n){5}"),
        ("pictures", r"sweeps of face BP: \d+"),
    ],
)
def test_examples_that_print(name, expected):
    printed = subprocess.check_output([sys.executable, f"examples/{name}.py"], text=True)
    assert re.search(expected, printed, re.S), printed


def test_the_reference_has_every_public_name():
    listed = set(
        re.findall(
            r"\w+", " ".join(re.findall(r"`(.*?)`", (ROOT / "docs/reference.md").read_text()))
        )
    )
    things = [
        getattr(module, name) for module in (lf, lf.graph, lf.plot) for name in module.__all__
    ]
    things += [lf.map, lf.compile, lf.torch.Layer]
    names = {thing.__name__.rpartition(".")[2] for thing in things}
    for kind in (thing for thing in things if isinstance(thing, type)):
        ours = [base for base in kind.__mro__ if base.__module__.startswith("loopfold")]
        names |= {
            name
            for base in ours
            for name in (*vars(base), *vars(base).get("__annotations__", ()))
            if name[0] != "_"
        }
    assert names - listed == set()
