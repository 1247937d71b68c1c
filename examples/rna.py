"""Samples RNA sequences that can fold into a given secondary structure.

The backbone and the nested base pairs form an outer-planar graph, so the samples are exact and take
linear time. The weights are for illustration, not a thermodynamic model.
"""

import itertools

import loopfold as lf
import numpy as np

# The cloverleaf of a transfer RNA. Matching brackets are paired bases.
STRUCTURE = "(((((((..((((........)))).(((((.......))))).....(((((.......))))))))))))...."
BASES, PAIRS = "ACGU", {"GC": 3.0, "CG": 3.0, "AU": 1.5, "UA": 1.5, "GU": 0.3, "UG": 0.3}

pairs, waiting = [], []
for position, mark in enumerate(STRUCTURE):
    if mark == "(":
        waiting.append(position)
    elif mark == ")":
        pairs.append((waiting.pop(), position))

model = lf.Model({position: list(BASES) for position in range(len(STRUCTURE))})
model.add_factors(pairs, [[PAIRS.get(a + b, 0) for b in BASES] for a in BASES])
# Runs of one base are discouraged.
model.add_factors(list(itertools.pairwise(range(len(STRUCTURE)))), 1 - 0.5 * np.eye(4))
print("GOP:", lf.graph.is_gop(model))

# The anticodon, and the tail that takes the amino acid.
fixed = dict(zip([33, 34, 35, 73, 74, 75], "GAACCA", strict=True))
print(STRUCTURE)
for sequence in model.decode(lf.sample(model, 5, fixed, seed=0)):
    print("".join(sequence))
print(f"expected share of G and C: {lf.infer(model, fixed).marginals[:, 1:3].sum(1).mean():.2f}")
