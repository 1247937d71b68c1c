"""One plan at many temperatures: the Ising model on a torus, beside Kaufman's closed form."""

import loopfold as lf
import matplotlib.pyplot as plt
import numpy as np

SIDE = 8
cells = np.arange(SIDE**2).reshape(SIDE, SIDE)
edges = np.concatenate([np.c_[cells.flat, np.roll(cells, 1, axis).flat] for axis in (0, 1)])
betas = np.linspace(0.05, 0.9, 86)
sweep = lf.compile(lf.ising(np.zeros(SIDE**2), edges, 1.0)).sweep(betas)


def closed_form(beta: float) -> float:
    angles = np.arccosh(
        np.cosh(2 * beta) / np.tanh(2 * beta) - np.cos(np.pi * np.arange(2 * SIDE) / SIDE)
    )
    angles[0] = 2 * beta + np.log(np.tanh(beta))
    terms = [
        np.prod(2 * f(SIDE * angles[odd::2] / 2)) for f in (np.cosh, np.sinh) for odd in (0, 1)
    ]
    return float(SIDE**2 / 2 * np.log(2 * np.sinh(2 * beta)) + np.log(sum(terms) / 2))


gap = abs(sweep.log_z - [closed_form(beta) for beta in betas]).max()
print(f"log Z is within 1e-9 of the closed form: {gap < 1e-9}")

figure, (left, right) = plt.subplots(1, 2, figsize=(8, 3), layout="constrained")
left.plot(betas, sweep.energy / SIDE**2, label="energy")
left.plot(betas, sweep.entropy / SIDE**2, label="entropy")
left.set(xlabel="β", ylabel="for each spin")
left.legend()
right.plot(betas, -(betas**2) * np.gradient(sweep.energy, betas) / SIDE**2)
right.axvline(np.log(1 + np.sqrt(2)) / 2, color="grey", linestyle=":", label="critical β")
right.set(xlabel="β", ylabel="heat capacity")
right.legend()
figure.savefig("temperatures.png", dpi=90)
