"""Input past the limits is refused under a cap on memory and time; faults lose nothing."""

import gzip
import subprocess
import sys
import zlib
from pathlib import Path

import corpus
import loopfold as lf
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and rlimits")

PRELUDE = """
import re, resource, sys
import loopfold as lf
import numpy as np
from truth import spin_glass

def used(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1])

def cap(kind, amount):
    resource.setrlimit(kind, (amount, amount))

lf.set_num_threads(1)
"""


def run(script, *arguments):
    command = [sys.executable, "-c", PRELUDE + script, *map(str, arguments)]
    return subprocess.check_output(command, cwd=Path(__file__).parent, text=True)


def native(*numbers):
    body = b"LOOPFOLD"
    for number in numbers:
        digits = [number >> shift & 127 for shift in range(0, max(number.bit_length(), 1), 7)]
        body += bytes([digit | 128 for digit in digits[:-1]] + digits[-1:])
    return body + zlib.crc32(body).to_bytes(4, "little")


def wide_bif(parents):
    names = [f"v{at}" for at in range(parents + 1)]
    variables = "".join(f"variable {v} {{ type discrete [2] {{ a, b }}; }}\n" for v in names)
    return f"{variables}probability ( v0 | {', '.join(names[1:])} ) {{ default 0.5, 0.5; }}"


LAUGHS = "".join(f'<!ENTITY e{at + 1} "{f"&e{at};" * 10}">' for at in range(9))
TOO_MUCH = {
    "variables.uai": ("MARKOV 1000000000 2", "too short"),
    "entries.uai": (f"MARKOV 1 2 1 1 0 {2**60} 1 1", "too short"),
    "states.uai": (f"MARKOV 1 {2**60} 0", "states"),
    "all-states.uai": ("MARKOV 20000" + " 16000000" * 20000 + " 0", "states"),
    "arity.uai": (
        "MARKOV 65" + " 1" * 65 + " 1 65 " + " ".join(map(str, range(65))) + " 1 1",
        "64",
    ),
    "factors.fg": ("1000000000\n\n1\n0\n2\n0\n", "too short"),
    "entries.fg": ("1\n\n3\n0 1 2\n1000 1000 1000\n0\n", "entries"),
    "entries.bif": (wide_bif(31), "entries"),
    "deep.xmlbif": ("<BIF>" + "<a><!-- /> -->" * 100_000, "nest"),
    "deep.net": ("net { a = " + "(" * 100_000, "end"),
    "laughs.xdsl": (f'<!DOCTYPE smile [<!ENTITY e0 "ha">{LAUGHS}]><smile>&e9;</smile>', "entity"),
    "variables.loopfold": (native(1, 10**9, 10**9, 0, 0, 2), "damaged"),
    "factors.loopfold": (native(1, 0, 0, 0, 0, 1, 0, 0, 0, 2**40, 1, *[0] * 8), "damaged"),
    "spaces.uai.gz": (gzip.compress(b" " * 2**22) * 600, "more than 2 GiB"),
}


def test_too_much_is_refused_in_little_memory_and_time(write):
    script = """
cap(resource.RLIMIT_AS, used("VmSize") + 400 * 2**20)
cap(resource.RLIMIT_CPU, 30)
for path in sys.argv[1:]:
    try:
        print(lf.log_z(lf.read(path)))
    except (lf.ParseError, lf.TooLargeError) as error:
        print(getattr(error, "cause", error))
"""
    printed = run(script, *(write(name, content) for name, (content, _) in TOO_MUCH.items()))
    for line, (name, (_, cause)) in zip(printed.splitlines(), TOO_MUCH.items(), strict=True):
        assert cause in line, name


def test_a_file_that_unzips_to_hundreds_of_megabytes_is_read(write):
    parts = gzip.compress(b"MARKOV 1"), gzip.compress(b" " * 2**22) * 40, gzip.compress(b"3 0")
    assert lf.read(write("m.uai.gz", b"".join(parts))).state_counts.tolist() == [3]


@pytest.mark.parametrize("name", ["m.uai", "m.uai.gz", "m.loopfold"])
def test_a_full_disk_leaves_the_old_file(write, name):
    script = """
cap(resource.RLIMIT_FSIZE, 1000)
try:
    lf.write(spin_glass(20, 20), sys.argv[1])
except OSError as error:
    print(error.filename)
"""
    path = write(name, "old")
    assert run(script, path).strip() == str(path)
    assert (list(path.parent.iterdir()), path.read_text()) == ([path], "old")


def test_memory_does_not_grow_over_many_queries():
    script = """
model = spin_glass(2, 3)
plan, rows = lf.compile(model, observed=[0]), np.array([[0, 1, -1, -1, 0, 1]])
queries = [
    lambda: plan.infer({0: 1})[3],
    lambda: lf.infer(model, {"1": "0"}).edge_marginals,
    lambda: lf.infer(model, method="lbp").marginals,
    lambda: dict(lf.map(model)),
    lambda: plan.predict(rows).probabilities,
]
for count in 2_000, 100_000:
    before = used("VmRSS")
    for turn in range(count):
        queries[turn % len(queries)]()
print(used("VmRSS") - before)
"""
    assert int(run(script)) < 300_000


def test_the_peak_stays_within_the_memory_limit():
    script = """
model = spin_glass(23, 23)
assert lf.compile(model).memory > 150e6
before = used("VmHWM")
lf.infer(model, method=lf.Exact(memory_limit=60e6))
print(used("VmHWM") - before)
"""
    assert int(run(script)) <= 60e6


@corpus.needs_corpus
@pytest.mark.slow
@pytest.mark.parametrize("file", [row["file"] for row in corpus.index()])
def test_the_peak_on_the_corpus(file):
    script = """
import corpus
model, evidence, _ = corpus.instance(sys.argv[1])
# The library's code is paged in as it runs, and is no part of a query's memory.
before = used("VmRSS") - used("RssFile")
open("/proc/self/clear_refs", "w").write("5")
try:
    lf.infer(model, evidence, method=lf.Exact(memory_limit=64e6, max_operations=3e10))
except (lf.TooLargeError, lf.ImpossibleEvidenceError):
    pass
print(used("VmHWM") - used("RssFile") - before)
"""
    assert int(run(script, file)) <= 64e6
