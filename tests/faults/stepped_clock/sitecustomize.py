"""On a host's PYTHONPATH, moves its clock by the seconds in the file that CLOCK_STEP_FILE names."""

import os
from datetime import timedelta
from pathlib import Path

from wakeful.engine.clock import Clock

_step, _true_time = Path(os.environ["CLOCK_STEP_FILE"]), Clock._wall
Clock._wall = lambda clock: _true_time(clock) + timedelta(seconds=int(_step.read_text()))
