import torch

FP32_TOLERANCE = 1e-4
DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


def assert_close(actual, exact, reference=None):
    """Each tensor within 1e-4 of fp32, or within twice the error of the given half-precision results."""
    assert actual.keys() == exact.keys()
    rows = []
    for name in exact:
        tolerance = FP32_TOLERANCE if reference is None else 2 * relative_error(reference[name], exact[name])
        rows.append((relative_error(actual[name], exact[name]), tolerance, name))
    error, tolerance, name = max(rows, key=lambda row: row[0] / row[1] if row[1] else 0)
    print(f"{len(rows)} tensors; closest to its tolerance is {name}: {error:.2e} of {tolerance:.2e}")
    failures = [
        f"{name}: {error:.2e} > {tolerance:.2e}" for error, tolerance, name in rows if not error <= tolerance
    ]
    assert not failures, f"{len(failures)} of {len(rows)}\n" + "\n".join(failures[:10])


def assert_identical(actual, expected):
    assert actual.keys() == expected.keys()
    assert [name for name in expected if not torch.equal(actual[name], expected[name])] == []
