"""loopfold info: describe a model and predict the cost of exact inference."""

from __future__ import annotations

import argparse

from ..plan import survey
from . import inputs, output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_model(parser)
    inputs.add_evidence(parser)
    parser.add_argument("--format", type=str.lower, choices=["table", "json"], default="table")
    inputs.add_method(parser, exact_only=True)


def run(arguments: argparse.Namespace) -> None:
    model = inputs.load_model(arguments)
    size = {
        "variables": len(model.state_counts),
        "factors": len(model.factors),
        "most_states": int(model.state_counts.max(initial=0)),
        "is_bayes_net": model.is_bayes_net,
    }
    for position, sample in enumerate(
        inputs.load_samples(arguments.evidence, arguments.observe, model)
    ):
        found = survey(model, sample, method=inputs.method(arguments))
        if arguments.format == "json":
            cost = {"observed": len(sample), "operations": output.finite(found.operations)}
            output.print_json(size | found._asdict() | cost)
            continue
        over = "over " * found.gave_up
        memory = "refused: past the limits" if found.memory is None else _bytes(found.memory)
        rows = [
            ("kind", "Bayes net" if model.is_bayes_net else "Markov network"),
            ("variables", f"{size['variables']:,}, with up to {size['most_states']:,} states"),
            ("factors", f"{size['factors']:,}"),
            ("GOP", "yes" if found.is_gop else "no"),
            ("A/B removes", f"{found.removed_share:.1%} of the variables"),
            ("observed", f"{len(sample):,}"),
            ("width", f"{over}{found.width}"),
            ("operations", f"{over}{found.operations:.2g}"),
            ("memory", memory),
        ]
        print("\n" * (position > 0) + output.table(rows))


def _bytes(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.4g} {['bytes', 'KiB', 'MiB', 'GiB', 'TiB'][power]}"
