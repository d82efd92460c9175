"""The simulated accelerator of tests/simulated/gpu, which is preloaded into the real programs."""

import json
import os
from dataclasses import dataclass

from tests.support.programs import ROOT

LIBRARY = ROOT / "build" / "lib" / "simulated-gpu.so"


@dataclass
class Period:
    """From the end of one step to the end of the next, with any preview or checkpoint between them."""

    step: int | None  # as its process counts them, from 1; None for what follows the last
    live: int  # bytes, at its end
    peak: int
    refusals: int  # of memory
    launches: int  # of kernels and copies, those in graphs too
    replays: int  # of graphs
    waits: list[str]  # the cause of each host synchronisation that leaves the GPU idle


class SimulatedGpu:
    """While it is plugged in, each program that a test starts finds it as its GPU."""

    def __init__(self, monkeypatch, folder):
        self._monkeypatch = monkeypatch
        self._report = folder / "simulated-gpu.jsonl"

    def plug_in(
        self,
        capacity=None,
        taken=None,
        cap=None,
        cap_after=None,
        cap_until=None,
        spills=None,
        dry=None,
        broken="",
    ):
        """Starts a new report. Sizes are in bytes.

        The GPU tells of its `capacity` (8 GiB) and of what other programs have `taken`. It does not tell of
        its `cap`, which holds from the end of the process's step `cap_after` (0) to that of `cap_until`.
        One that `spills`, as under WSL2, gives more than is free. A `dry` one allocates as any other, but
        leaves large tensors as zeros that cost the host neither time nor memory, and runs none of our own
        kernels. What is `broken` is a kernel of that name, all "kernels", each "capture" or each "replay".
        After "NAME faults", the GPU refuses all work.
        """
        assert LIBRARY.exists(), "build the target simulated-gpu"
        self._report.write_text("")
        # The loader splits LD_PRELOAD at spaces, which the checkout's path may have.
        if str(LIBRARY.parent) not in os.getenv("LD_LIBRARY_PATH", ""):
            self._monkeypatch.setenv("LD_LIBRARY_PATH", str(LIBRARY.parent), prepend=":")
        self._monkeypatch.setenv("LD_PRELOAD", LIBRARY.name)
        self._monkeypatch.setenv("SIMULATED_GPU_REPORT", str(self._report))
        self._monkeypatch.setenv("SIMULATED_GPU_BROKEN", broken)
        limits = {
            "CAPACITY": capacity,
            "TAKEN": taken,
            "CAP": cap,
            "CAP_AFTER": cap_after,
            "CAP_UNTIL": cap_until,
            "SPILLS": spills,
            "DRY": dry,
        }
        for name, value in limits.items():
            if value is None:
                self._monkeypatch.delenv(f"SIMULATED_GPU_{name}", raising=False)
            else:
                self._monkeypatch.setenv(f"SIMULATED_GPU_{name}", str(int(value)))

    def unplug(self):
        self._monkeypatch.delenv("LD_PRELOAD", raising=False)

    def periods(self):
        return [Period(**json.loads(line)) for line in self._report.read_text().splitlines()]

    def steps(self):
        return [period for period in self.periods() if period.step is not None]

    def peak(self):
        return max(period.peak for period in self.periods())
