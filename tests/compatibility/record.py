"""Records the present version under releases/: python -m tests.compatibility.record"""

import contextlib
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

from tests.compatibility.models import write_models
from tests.compatibility.release import (
    RELEASES,
    STOPPED_AT,
    STORED_PLACE,
    events_from,
    fields_by_event,
    flags_by_command,
    weights_in,
)
from tests.support.programs import PICTURES, draw_pictures, events_of, halftune
from tests.support.tiny_language_models import CHATS, messages_of, write_records

# Between them, every task, medium, optimizer and kind of adapter. Each has its model, its task, and the keys
# of [train] and of other tables.
PROJECTS = {
    "lora": (
        "sdxl.safetensors",
        "lora",
        'optimizer = "adamw"\nema_decay = 0.5\nschedule = "cosine"\nwarmup_steps = 1',
        '[adapter]\nrank = 2\ntargets = "all"\ntext_encoder = true\n\n[validation]\nshare = 0.25',
    ),
    "embedding": (
        "sdxl.safetensors",
        "embedding",
        'optimizer = "adamw"',
        '[embedding]\ntoken = "sks"\nvectors = 2',
    ),
    "controlnet": (
        "sd1.safetensors",
        "controlnet",
        'optimizer = "adafactor"',
        '[adapter]\ninit_from = "../../models/controlnet"',
    ),
    "full": ("sd1.safetensors", "full", 'optimizer = "adamw"', ""),
    "text": ("llama", "lora", 'optimizer = "adamw8bit"', '[adapter]\nrank = 64\ntargets = ["up_proj"]'),
    "text-prodigy": ("llama", "lora", 'optimizer = "prodigy"', "[adapter]\nrank = 2"),
    "text-full": ("llama", "full", 'optimizer = "adafactor"', ""),
    "dpo": ("llama", "dpo", 'optimizer = "adamw"', '[adapter]\nrank = 2\nkind = "dora"'),
    "lokr": ("sd1.safetensors", "lora", 'optimizer = "adamw"', '[adapter]\nrank = 2\nkind = "lokr"'),
    "loha": ("sd1.safetensors", "lora", 'optimizer = "adamw"', '[adapter]\nrank = 2\nkind = "loha"'),
}
PROJECT_FILE = """\
format = 1
task = "{task}"

[model]
path = "../../models/{model}"

[[dataset]]
{dataset}

[train]
steps = 6
learning_rate = {rate}
{train}

[preview]
every = 6
{preview}

[output]
name = "{name}"
dtype = "fp32"

{tables}
"""


def write_projects(place):
    draw_pictures(place / "pictures", PICTURES[:4])
    write_records(place / "chats.jsonl", ({"messages": messages_of(chat)} for chat in CHATS))
    pairs = ({"prompt": f"Count to {n}.", "chosen": str(n), "rejected": "No. " * n} for n in range(1, 7))
    write_records(place / "pairs.jsonl", pairs)
    for name, (model, task, train, tables) in PROJECTS.items():
        text = model == "llama"
        records = "pairs" if task == "dpo" else "chats"
        folder = place / "projects" / name
        folder.mkdir(parents=True)
        contents = PROJECT_FILE.format(
            name=name,
            task=task,
            model=model,
            dataset=f'path = "../../{records}.jsonl"' if text else 'path = "../../pictures"\ntrigger = "sks"',
            rate=1 if "prodigy" in train else 0.01,
            train=train if text else f"resolution = 64\n{train}",
            preview="max_tokens = 4" if text else "steps = 2",
            tables=tables,
        )
        (folder / "project.toml").write_text(contents.strip() + "\n")


def record_straight_run(project, expected, scratch):
    """How the run ends if it is never stopped."""
    events = events_from("train", project, "--set", f"output.dir={scratch / project.name}")
    shutil.copy(weights_in(Path(events[-1]["export"])), expected / f"{project.name}.safetensors")
    return {"losses": [event["loss"] for event in events_of("step", events)][STOPPED_AT:]}


def record_stopped_run(project):
    events = events_from("train", project, "--stop-after", STOPPED_AT)
    export = Path(events_of("checkpoint", events)[-1]["export"])
    return {"export": str(export), "fields": fields_by_event(events)}


def record_answers():
    """What each command that reads the history prints."""
    commands = ["runs list", "queue list", "runs compare 1 2"]
    commands += [f"runs show {number + 1}" for number in range(len(PROJECTS))]
    return {command: events_from(*command.split())[0] for command in commands}


def record(place, scratch):
    os.environ |= {"XDG_CACHE_HOME": str(scratch), "XDG_DATA_HOME": str(scratch / "straight")}
    write_models(place / "models")
    write_projects(place)
    expected = place / "expected"
    expected.mkdir()
    projects = [place / "projects" / name for name in PROJECTS]
    runs = {project.name: record_straight_run(project, expected, scratch) for project in projects}

    os.environ["XDG_DATA_HOME"] = str(scratch)
    for project in projects:
        runs[project.name] |= record_stopped_run(project)
    halftune("runs", "note", 1, "kept for every later version")
    halftune("queue", "add", projects[0], "--set", "output.name=queued")
    for name, value in {"runs": runs, "answers": record_answers(), "flags": flags_by_command()}.items():
        (expected / f"{name}.json").write_text(json.dumps(value, indent=1) + "\n")

    (place / "histories").mkdir()
    with contextlib.closing(sqlite3.connect(scratch / "halftune" / "history.sqlite")) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        database.execute("VACUUM INTO ?", [str(place / "histories" / f"version-{version}.sqlite")])


def main():
    target = RELEASES / halftune("--version").stdout.split()[-1]
    if target.exists():
        sys.exit(f"{target} is recorded already, and a record never changes. Raise the version first.")
    os.environ |= {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    STORED_PLACE.mkdir()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            record(STORED_PLACE, Path(scratch))
        shutil.copytree(STORED_PLACE, target)
    finally:
        shutil.rmtree(STORED_PLACE)


if __name__ == "__main__":
    main()
