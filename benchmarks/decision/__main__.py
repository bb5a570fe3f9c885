"""Makes the decision's weights, or measures the recipe on files that took no part in the fit.

docs/quality.md says what DATA holds.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

from benchmarks import labelled
from benchmarks.decision import corpus, fitting, recording, validation
from offkilter.models.calibration.decision_weights import SHIPPED, DecisionWeights


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.decision", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--validate", action="store_true", help="print the figures, and leave the weights as they are"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # more are no quicker on batches this small, and change the sums' last bits
    torch.manual_seed(arguments.seed)

    sets = labelled.load(arguments.data)
    examples = list(corpus.examples(sets, np.random.default_rng(arguments.seed)))
    start = DecisionWeights(fitting.Decision().bundle())
    bags = recording.Bags.joined([recording.record(*each, start) for each in enumerate(examples)])
    if arguments.validate:
        validation.Validation(sets, examples, bags, arguments.seed).print_all()
    else:
        fitting.fit(bags, fitting.bag_weights(bags, examples), arguments.seed).save(SHIPPED)
        print(f"Wrote {SHIPPED}")


main()
