import subprocess
import sys

import pytest

from tests.bench import gpu as bench
from tests.bench import gpu_peer


def run_bench(*arguments):
    command = [sys.executable, "-m", "tests.bench.gpu", *arguments]
    return subprocess.run(command, cwd=bench.ROOT, capture_output=True, text=True)


def test_every_row_runs_through_at_a_small_size():
    result = run_bench("--simulated")
    assert result.returncode == 0, result.stdout + result.stderr
    assert result.stdout.endswith(f"\nRan: {', '.join(bench.ROWS)}\n")
    assert "plain path" not in result.stdout


def test_an_unknown_row_is_refused():
    result = run_bench("sdxl", "sd3")
    assert result.returncode == 2 and "sd3 is no row" in result.stderr


def answer(seconds, peak=2**30, trained=5):
    return {"seconds": seconds, "peak": peak, "trained": trained}


class GivenSides:
    def __init__(self, own_answer):
        self._answer = own_answer

    def ours(self, model, settings):
        return self._answer if model is bench.SDXL else answer(0.005)

    def theirs(self, model, replayed):
        return answer(0.1)


@pytest.mark.parametrize(
    "ours, status, words",
    [
        (answer(0.08), 0, "time 0.80 (at most 0.85), memory 1.00 (at most 1)"),
        (answer(0.09), 1, "Missed: sdxl\n"),
        (answer(0.08, peak=2**31), 1, "Missed: sdxl\n"),
        (answer(0.08, trained=4), 1, "Failed: sdxl\n"),
        (bench.last_answer("", -11), 1, "Halftune: failed: it ended with status -11"),
        ({"skipped": "it does not fit this GPU"}, 0, "Skipped: sdxl\n"),
    ],
)
def test_a_row_is_judged_and_spares_the_others(ours, status, words, capsys):
    assert bench.run_rows(["sdxl", "sd15", "generation"], GivenSides(ours), judged=True) == status
    output = capsys.readouterr().out
    assert words in output and "sd15, generation\n" in output and "200 tokens a second" in output


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name, row in bench.ROWS.items() if not row.settings])
def test_both_sides_train_as_much_at_full_size(name, gpu):
    model = bench.ROWS[name].model
    _, parameters = gpu_peer.adapted_model(gpu_peer.PEERS[model.peer]("meta", model.size), model.variant)
    gpu.plug_in(capacity=80 << 30, dry=True)
    command = [
        bench.ROOT / "build/bin/halftune-gpu-check",
        "measure",
        f'{{"model": "{model.name}", "steps": 1}}',
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    ours = bench.last_answer(result.stdout, result.returncode)
    assert ours.get("trained") == sum(parameter.numel() for parameter in parameters), ours
