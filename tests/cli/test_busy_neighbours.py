"""A CPU run beside other programs."""

import os

from tests.support.programs import halftune


def spin_counts(**variables):
    """As each copy of libgomp that starts reports them."""
    usual = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    said = halftune("--version", env=usual | {"OMP_DISPLAY_ENV": "verbose"} | variables).stderr
    return {int(line.split("'")[1]) for line in said.splitlines() if "GOMP_SPINCOUNT" in line}


def test_waiting_threads_soon_give_their_core_up_unless_the_user_says_otherwise():
    assert spin_counts() == {2000}
    assert spin_counts(GOMP_SPINCOUNT="77") == {77}
    assert spin_counts(OMP_WAIT_POLICY="passive") == {0}
