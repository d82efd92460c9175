"""Writes docs/commands.md from the program's own help: python -m tools.command_reference"""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs" / "commands.md"
INTRODUCTION = """# Commands

<!-- Generated from halftune's --help, which is in app/cli and resources/help. To write it again,
build and run: .deps/venv/bin/python -m tools.command_reference -->

This page is what `halftune --help` and each command's `--help` print. In a checkout, `./run ARGS` builds
what is stale and runs `halftune ARGS`."""


def option_row(option: dict[str, Any]) -> str:
    spelling = option["name"]
    choices = re.search(r"\{(.+)\}", option["value"])
    if spelling.startswith("-") and option["value"]:
        spelling += " " + (choices[1].replace(",", r"\|") if choices else option["value"].split(":")[0])
    notes = ["Required."] if option["required"] else []
    notes += [f"Default: {option['default']}."] if option["default"] else []
    return f"| `{spelling}` | {' '.join([option['help'] + '.', *notes])} |"


def sections(command: dict[str, Any], parents: tuple[str, ...] = ()) -> Iterator[str]:
    names = (*parents, command["name"])
    if parents:
        yield f"{'#' * len(names)} `{' '.join(names)}`"
        yield command["help"] + "."
        if rows := [option_row(option) for option in command["options"] if option["name"] != "--help"]:
            yield "\n".join(["| Option | Meaning |", "|---|---|", *rows])
    if details := command["details"].strip():
        yield details
    for subcommand in command["commands"]:
        yield from sections(subcommand, names)


def described_commands() -> dict[str, Any]:
    output = subprocess.check_output([ROOT / "build" / "bin" / "halftune", "--describe-commands"])
    return dict(json.loads(output))


def command_reference() -> str:
    return "\n\n".join([INTRODUCTION, *sections(described_commands())]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(command_reference())
