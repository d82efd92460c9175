"""Forecasts of memory beside measurements."""

import os

import pytest

from tests.support.fork_server import COLD_STARTS
from tests.support.programs import events_of

GIB = 2**30
TOLERANCE = 0.15


def assert_near(forecast, measured):
    print(f"forecast {forecast}, measured {measured}: {forecast / measured:.3f}")
    assert forecast == pytest.approx(measured, rel=TOLERANCE)


def resident_peak(project, *flags, **settings):
    """Of a run's first two steps and all before them, as its first process reports it."""
    assert COLD_STARTS in os.environ, "use the fixture cold_starts"
    events = project.train("--stop-after", 2, *flags, precision__initial_scale=1, **settings)
    return events_of("step", events)[-1]["memory"]["peak"]
