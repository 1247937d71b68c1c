"""Trains a CRF on rings, where a layer for chains does not apply, with some labels unknown."""

import loopfold as lf
import numpy as np
import torch

LENGTH, STATES = 12, 4
torch.manual_seed(0)
edges = [(v, (v + 1) % LENGTH) for v in range(LENGTH)]

# A label is mostly that of the position before it, or the next one up. Its features are noisy.
steps = 0.05 + np.eye(STATES) + np.roll(np.eye(STATES), 1, axis=1) / 2
labels = torch.tensor(lf.sample(lf.pairwise(np.ones((LENGTH, STATES)), edges, steps), 1200, seed=0))
features = torch.eye(STATES)[labels] + 0.6 * torch.randn(*labels.shape, STATES)
known = torch.where(torch.rand(labels.shape) < 1 / 3, -1, labels)

ring = lf.torch.Layer([STATES] * LENGTH, edges)
scorer, transitions = (
    torch.nn.Linear(STATES, STATES),
    torch.zeros(STATES, STATES, requires_grad=True),
)
optimizer = torch.optim.Adam([*scorer.parameters(), transitions], lr=0.1)
for _ in range(100):
    optimizer.zero_grad()
    loss = -ring.log_probability(scorer(features[:1000]), transitions, labels=known[:1000]).mean()
    loss.backward()
    optimizer.step()

guesses = features[1000:].argmax(-1), ring.decode(scorer(features[1000:]), transitions)
alone, joint = ((guess == labels[1000:]).float().mean() for guess in guesses)
print(f"right on new rings: {alone:.0%} by each position alone, {joint:.0%} by the CRF")
