"""How large an error the time itself explains, as when a nightly job starts."""

import math

from offkilter.models.kernel import Floats, Records, kernel, record

FORESEEN = 3.5  # spreads, within which the seasonal model saw the reading coming
MEMORY = 20  # readings that other models take to catch up with a change
SPREAD_MEMORY = 500

EXCUSE = record(count="i8", season="f8", last="f8", jump="f8", spread="f8")


@kernel
def excuse(states: Records, steps: Records, proposals: Records, excuses: Floats) -> None:
    """excuse = how far the season has lately moved + how much wider than usual its band is here.

    The seasonal model is itself excused for expecting what the series has never been, as after a missed peak.
    """
    for i in range(len(steps)):
        excuses[i] = 0.0
        for scorer in range(len(proposals)):
            proposal = proposals[scorer, i]
            if math.isfinite(proposal.season) and math.isfinite(proposal.surprise):
                step, state = steps[i], states[steps[i].row]
                plausible = min(max(proposal.expected, step.low), step.high)
                if abs(step.value - plausible) < abs(step.value - proposal.expected):
                    proposal.expected = plausible
                    proposal.surprise = (step.value - plausible) / proposal.spread
                state.jump = max(abs(proposal.season - state.last), state.jump * (1 - 1 / MEMORY))
                state.last = proposal.season
                if abs(proposal.surprise) < FORESEEN:
                    wider = FORESEEN * max(proposal.spread - 2 * state.spread, 0.0)
                    excuses[i] = max(abs(proposal.season - state.season), state.jump) + wider
                state.count += 1
                state.season += (proposal.season - state.season) / min(state.count, MEMORY)
                spread = min(proposal.spread, 2 * state.spread) if state.count > MEMORY else proposal.spread
                state.spread += (spread - state.spread) / min(state.count, SPREAD_MEMORY)
                break
