"""From a CSV file with blanks to a fitted, saved and queried Bayes net.

diary.csv has days drawn from garden.bif, with some cells left out.
"""

from pathlib import Path

import loopfold as lf
import pandas as pd

days = pd.read_csv(Path(__file__).with_name("diary.csv"))
arcs = [("season", "rain"), ("season", "sprinkler"), ("rain", "grass"), ("sprinkler", "grass")]
fit = lf.fit(lf.structure(days, arcs=arcs), days, prior=lf.BDeu(2))
print(fit)

lf.write(fit.model, "learned.bif")
model = lf.read("learned.bif")
print(lf.infer(model, {"grass": "wet"}, targets="rain"))
