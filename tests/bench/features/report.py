"""Times each feature on a small input and on one ten times as large, beside a peer where there is one."""

import sys

import diffusers
import transformers

from tests.bench.features import images, opening, texts, training
from tests.bench.features.timing import SCALES, Skipped, Timing, in_the_window, launch_seconds, without_launch

# Ten times the work, and room for a cache that it outgrows. Shorter times than the floor are mostly noise.
MOST_GROWTH, FLOOR_SECONDS = 13, 0.05


def records(scratch, scale):
    count = 150 * scale
    seconds = in_the_window("records", count)
    for name, noun, launches in (
        ("runs list", "runs", 1),
        ("queue add", "jobs", 10),
        ("queue list", "jobs", 1),
    ):
        yield Timing(name, f"{count} {noun}", without_launch(seconds[name], launches))
    yield Timing("window: history", f"{count} runs", seconds["history"])
    yield Timing("window: queue", f"{count} jobs", seconds["queue"])


GROUPS = {
    "open-text": opening.language_models,
    "open-images": opening.image_models,
    "check-images": images.checking,
    "check-text": texts.checking,
    "cache": images.cache_and_previews,
    "optimizers": training.optimizers,
    "adapters": training.adapters,
    "validation": training.validation,
    "results": texts.results,
    "captions": images.captioning,
    "chat": texts.chatting,
    "records": records,
    "window-images": images.window,
    "window-text": texts.window,
}


def report_row(small, large):
    """Prints it, and returns whether it meets its targets."""
    growth = large.ours / max(small.ours, FLOOR_SECONDS)
    faults = ["grows too fast"] * (growth > MOST_GROWTH)
    peer = f"{'':>14}{'':>7}  no peer"
    if large.peer is not None:
        peer = f"{small.peer:>7.2f}{large.peer:>7.2f}{large.ours / large.peer:>7.2f}  {large.peer_name}"
        faults += ["slower"] * any(one.ours > max(one.peer, FLOOR_SECONDS) for one in (small, large))
    verdict = f"  MISS: {', '.join(faults)}" if faults else ""
    print(
        f"{large.feature:<28}{large.size:<20}{small.ours:>7.2f}{large.ours:>7.2f}{growth:>7.1f}{peer}{verdict}",
        flush=True,
    )
    return not faults


def measure(scratch, chosen=()):
    """Prints the figures, and returns whether they meet their targets."""
    for library in (diffusers, transformers):
        library.utils.logging.set_verbosity_error()
        library.utils.logging.disable_progress_bar()
    if unknown := set(chosen) - GROUPS.keys():
        sys.exit(f"{', '.join(unknown)}: the groups of features are {', '.join(GROUPS)}")
    print(
        f"\nFeatures, in seconds. Our launch, {launch_seconds():.2f} s, and the peers' imports are left out."
    )
    titles = "".join(f"{title:>7}" for title in ("small", "large", "growth", "peer", "peer", "ratio"))
    print(f"{'':<28}{'the large input':<20}{titles}")
    met = []
    for name in chosen or GROUPS:
        try:
            small, large = (list(GROUPS[name](scratch, scale)) for scale in SCALES)
        except Skipped as reason:
            print(f"{name:<28}Skipped: {reason}")
        else:
            met += [report_row(*pair) for pair in zip(small, large, strict=True)]
    return all(met)
