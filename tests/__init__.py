"""Without this file, any installed package named `tests` would hide this one from the benchmarks."""
