"""What the same battery does without Loadveil, replayed quickly.

`price-led` plans a day ahead at each step, which is slow for one home. But it remembers only about a week, so a long
recording's months can be replayed side by side in one batch. Each starts early, to learn the home and settle.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from models.days import DAY_S
from sim.choosing.tradeoff import USUAL_POLICIES
from sim.recordings.recording import Recording
from sim.replay.engine import Run, simulate
from sim.replay.fleet import replay
from sim.replay.setup import Setup
from sim.replay.timeline import Timeline
from sim.replay.trace import Trace, trace_of

PIECE_DAYS, LEAD_IN_DAYS = 28, 21
MOST_HOMES_IN_PIECES = 4
"""More make a batch of their own."""


def usual_traces(homes: Sequence[Recording], setup: Setup) -> Iterator[tuple[Setup, Iterator[Trace]]]:
    for usual in map(setup.with_policy, USUAL_POLICIES):
        is_batch = len(homes) > MOST_HOMES_IN_PIECES
        yield usual, replay(homes, usual) if is_batch else iter([_in_pieces(home, usual) for home in homes])


def _in_pieces(home: Recording, setup: Setup) -> Trace:
    piece_rows, lead_in_rows = (days * DAY_S // home.step_s for days in (PIECE_DAYS, LEAD_IN_DAYS))
    firsts = range(0, max(len(home.load_kwh) - lead_in_rows, 1), piece_rows)
    pieces = [home.part(first, first + lead_in_rows + piece_rows) for first in firsts]
    outcomes = simulate([Run(piece, setup.battery) for piece in pieces], setup)
    timeline = Timeline.of(home, setup.settings_for(home).interval_s)
    whole = {name: np.zeros(timeline.rows, values.dtype) for name, values in outcomes[0].items()}
    for piece, outcome in reversed(list(zip(pieces, outcomes, strict=True))):  # Each overwrites the next one's lead-in.
        first = (Timeline.of(piece, timeline.interval_s).start_s - timeline.start_s) // home.step_s
        for name, values in outcome.items():
            whole[name][first : first + len(values)] = values[: timeline.rows - first]
    return trace_of(Run(home, setup.battery), setup, whole)
