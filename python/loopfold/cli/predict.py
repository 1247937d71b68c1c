"""loopfold predict: write the posteriors for each row of a CSV file, as CSV."""

from __future__ import annotations

import argparse
import csv
import io
import sys
from functools import cache
from itertools import islice

import numpy as np
from tqdm import tqdm

from .._frames import UNKNOWN, Matcher, unknown_label
from ..errors import ImpossibleEvidenceError, ParseError
from ..exact import predict
from ..model import Model, core_of
from . import inputs
from .sheet import Sheet, add_encoding, as_text, by_line, opened

# Rows are read in chunks of about this many probabilities, so a file may be of any length.
_CHUNK = 2_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_model(parser)
    parser.add_argument("rows", metavar="CSV", help="a header of variables, and a row a case")
    parser.add_argument(
        "-t",
        "--target",
        action="append",
        metavar="NAME",
        help="predict only this variable; may be repeated",
    )
    parser.add_argument(
        "--ignore",
        action="append",
        default=[],
        metavar="COLUMN",
        help="copy this column to the output instead of reading it as evidence; may be repeated",
    )
    parser.add_argument(
        "--errors",
        choices=["raise", "mark"],
        default="raise",
        help="mark: give a bad row empty cells and its cause, and go on",
    )
    add_encoding(parser)
    inputs.add_method(parser, exact_only=True)


def run(arguments: argparse.Namespace) -> None:
    model = inputs.load_model(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with opened(arguments, model.variables) as sheet:
        _predict(model, sheet, arguments)


def _predict(model: Model, sheet: Sheet, arguments: argparse.Namespace) -> None:
    core, method, mark = core_of(model), inputs.method(arguments), arguments.errors == "mark"
    columns = sheet.variables(model, sheet.header, arguments.ignore)
    state_of = {at: cache(Matcher(model.states(v)).state) for at, v in columns.items()}
    copied = [at for at in range(len(sheet.header)) if at not in columns]
    writer, rows = csv.writer(sys.stdout, lineterminator="\n"), sheet.rows(blank_cases=not copied)
    size, first = max(1, _CHUNK // max(1, int(model.state_counts.sum()))), True
    with tqdm(unit=" rows", disable=None, leave=False) as bar:
        while (chunk := list(islice(rows, size))) or first:
            states = np.full((len(chunk), len(model.variables)), -1)
            causes: dict[int, str] = {}
            for at, variable in columns.items():
                states[:, variable] = [state_of[at](cells[at]) for _, cells in chunk]
                for row in np.flatnonzero(states[:, variable] == UNKNOWN).tolist():
                    causes.setdefault(row, unknown_label(core, variable, chunk[row][1][at]))
            if causes and not mark:
                raise ParseError(arguments.rows, chunk[min(causes)][0], causes[min(causes)])
            try:
                found = predict(
                    model, states, arguments.target, errors=arguments.errors, method=method
                )
            except ImpossibleEvidenceError as error:
                raise by_line(error, arguments.rows, [line for line, _ in chunk]) from None
            if first:
                kept = [as_text(sheet.header[at]) for at in copied]
                writer.writerow([*kept, *found.columns, "log_probability", *["error"] * mark])
            numbers = np.column_stack([found.probabilities, found.log_probability])
            template, empty = ",".join(["%.10g"] * numbers.shape[1]), [""] * numbers.shape[1]
            for row, (values, bad) in enumerate(zip(numbers.tolist(), found.marked, strict=True)):
                kept = [as_text(chunk[row][1][at]) for at in copied]
                if bad:
                    writer.writerow([*kept, *empty, causes.get(row, "impossible under the model")])
                elif kept:
                    writer.writerow([*kept, *(template % tuple(values)).split(","), *[""] * mark])
                else:
                    sys.stdout.write(template % tuple(values) + "," * mark + "\n")
            first = False
            bar.update(len(chunk))
