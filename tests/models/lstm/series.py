"""One series through a scorer, with no engine."""

import numpy as np

from offkilter.app.simulator.signals import as_steps
from offkilter.models.lstm.rows import new_state
from offkilter.models.scorer import PROPOSAL


def proposed(scorer, values, floor=1e-6, state=None):
    proposals = np.full(len(values), np.nan, PROPOSAL)
    scorer.score(state or new_state(scorer.columns()), as_steps(values, floor), proposals)
    return proposals
