"""What the manual links to, names and shows exists, and its commands run as they are written."""

import json
import os
import re
import shutil
import subprocess
from itertools import starmap

import pytest
from PIL import Image

from tests.support.fit_table import fit_rows, row_text
from tests.support.manual import (
    DOCS,
    PAGES,
    README,
    anchors,
    blocks,
    code_spans,
    links,
    prose,
    shell_lines,
    table_keys,
)
from tests.support.programs import BIN, ROOT, halftune
from tools.command_reference import command_reference, described_commands

DEMO = ROOT / "resources" / "demo"
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
GENERATED = (DOCS / "commands.md", DOCS / "settings.md")
SOURCE_FOLDERS = ("app", "cmake", "core", "packaging", "resources", "tests", "tools", "ui")


def faults(find):
    return [f"{page.name}: {fault}" for page in PAGES for fault in find(page)]


def test_links_lead_somewhere():
    def broken(page):
        for link in links(page):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if "://" not in link and not (target.exists() and (not anchor or anchor in anchors(target))):
                yield link

    assert faults(broken) == []


def test_the_readme_lists_every_page():
    table = README.read_text().partition("## Manual")[2]
    assert set(re.findall(r"docs/([\w-]+\.md)", table)) == {page.name for page in DOCS.glob("*.md")}


def test_the_readme_says_what_the_forecasts_do_of_each_gpu():
    assert [row for row in starmap(row_text, fit_rows().items()) if row not in README.read_text()] == []


def test_the_manual_stays_short():
    words = {page.name: len(page.read_text().split()) for page in DOCS.glob("*.md") if page not in GENERATED}
    assert len(words) <= 13 and sum(words.values()) <= 13_000, words


def test_a_newcomers_words_are_found():
    text = "".join(page.read_text() for page in DOCS.glob("*.md") if page not in GENERATED)
    searches = ("8 GB", "VRAM", "Pony", "Illustrious", "NoobAI", "QLoRA", "CFG", "WD14", "DreamBooth", "LoKr")
    assert [word for word in searches if word not in text] == []


def test_every_image_is_shown():
    shown = {(page.parent / link).resolve() for page in PAGES for link in links(page)}
    assert set((DOCS / "images").iterdir()) - shown == set()


def test_named_sources_exist():
    def missing(page):
        for span in code_spans(prose(page)):
            # A capital stands for a name of the reader's, as in VERSION.
            if not re.fullmatch(r"[a-z_]+/[a-z\d_/.*-]+", span):
                continue
            is_source = span.split("/")[0] in SOURCE_FOLDERS or span.endswith((".cpp", ".h", ".py"))
            if is_source and not any(any((ROOT / top).glob(span)) for top in ("", "core", "tests")):
                yield span

    assert faults(missing) == []


def test_named_settings_exist():
    keys = set(code_spans(" ".join(table_keys(DOCS / "settings.md", "Key"))))
    tables = "|".join({key.split(".")[0] for key in keys if "." in key})

    def unknown(page):
        named = re.findall(rf"(?:`|--set '?|--sweep )((?:{tables})\.[a-z_]+)[`= ]", page.read_text())
        return [
            key for key in named if key not in keys and not key.endswith((".json", ".safetensors", ".cpp"))
        ]

    assert "train.steps" in keys
    assert faults(unknown) == []


def test_troubleshooting_quotes_real_messages():
    files = [path for top in ("app", "core", "ui") for path in (ROOT / top).rglob("*.*")]
    files += [ROOT / "run", *(ROOT / "packaging").glob("*.sh")]
    # Literals that follow each other are one text.
    source = re.sub(r'",?\s+"', "", "".join(path.read_text(errors="replace") for path in files))
    quotes = code_spans(" ".join(table_keys(DOCS / "troubleshooting.md", "Message")))
    pieces = [piece.strip(" ,.") for quote in quotes for piece in quote.split("…")]
    assert len(pieces) > 20
    assert [piece for piece in pieces if piece not in source] == []


def test_the_commands_page_is_up_to_date():
    remedy = "Write it again with: .deps/venv/bin/python -m tools.command_reference"
    assert (DOCS / "commands.md").read_text() == command_reference(), remedy


def test_each_help_file_ends_the_help_of_its_command():
    for file in (ROOT / "resources" / "help").iterdir():
        words = file.read_text().split()
        command = {"halftune": [], "gpu-check": ["gpu-check"]}.get(file.stem, file.stem.split("-"))
        assert halftune(*command, "--help").stdout.split()[-len(words) :] == words, file.name


def test_the_events_that_a_release_sent_are_described():
    entries = re.findall(r"^- `(\w+)`(.*?)(?=^- |^$)", (DOCS / "commands.md").read_text(), re.M | re.S)
    described = {event: {"event", *code_spans(text)} for event, text in entries}
    records = (ROOT / "tests" / "compatibility" / "releases").glob("*/expected/runs.json")
    runs = [run for record in records for run in json.loads(record.read_text()).values()]
    assert runs
    for run in runs:
        for event, fields in run["fields"].items():
            assert set(fields) <= described[event], event


def shown_commands(page):
    """The arguments of each call of halftune or ./run."""
    texts = shell_lines(page, "sh", "") + code_spans(prose(page))
    calls = (re.search(r"(?:^|\s)(?:\./run|halftune) +([a-z-][^#>]*)", text) for text in texts)
    return [call[1].split() for call in calls if call]


def unknown_words(command, arguments):
    if command["commands"] and arguments and not arguments[0].startswith("-"):
        named = [found for found in command["commands"] if found["name"] == arguments[0]]
        return unknown_words(named[0], arguments[1:]) if named else arguments[:1]
    return sorted(set(FLAG.findall(" ".join(arguments))) - {option["name"] for option in command["options"]})


def test_shown_commands_and_flags_exist():
    program = described_commands()
    of_the_script = re.findall(r"^  ([a-z-]+)\)$", (ROOT / "run").read_text(), re.MULTILINE)

    def unknown(page):
        for arguments in shown_commands(page):
            if arguments[0] not in of_the_script and (words := unknown_words(program, arguments)):
                yield f"{words} in {' '.join(arguments)}"

    assert unknown_words(program, ["queue", "add", "dog", "--sweep", "--swoop"]) == ["--swoop"]
    assert faults(unknown) == []


def test_examples_of_records_train(text_project, tmp_path):
    records = "".join(blocks(DOCS / "language-models.md", "json"))
    (tmp_path / "records.jsonl").write_text(records)
    report = text_project.check(dataset__path=tmp_path / "records.jsonl")
    assert len(report["texts"]) == len(records.splitlines()) > 1


def test_examples_of_project_files_load(tmp_path):
    def refused(page):
        for text in blocks(page, "toml"):
            if "[model]" not in text:
                text += "[model]\n"
            if not re.search(r"^\[model\]\npath", text, re.MULTILINE):
                text = text.replace("[model]\n", '[model]\npath = "model.safetensors"\n')
            if "[[dataset]]" not in text:
                text += '[[dataset]]\npath = "data"\n'
            (tmp_path / "project.toml").write_text(text)
            # The queue checks the settings, and opens neither the model nor the data.
            command = [BIN / "halftune", "queue", "add", tmp_path]
            environment = os.environ | {"XDG_DATA_HOME": str(tmp_path / "history")}
            result = subprocess.run(command, env=environment, capture_output=True, text=True)
            if result.returncode != 0:
                yield result.stderr

    assert blocks(DOCS / "settings.md", "toml")
    assert faults(refused) == []


class Reader:
    """Types a page's commands in a folder where the demo's model has the names of real ones."""

    # Runs are a hundredth as long.
    SHORTER = (("dog-200", "dog-2"), ("--step 200", "--step 2"))

    def __init__(self, folder):
        self.folder = folder
        (folder / "run").symlink_to(BIN / "halftune")
        for name in ("sd_xl_base_1.0.safetensors", "sd15.safetensors"):
            (folder / name).symlink_to(DEMO / "base.safetensors")
        shutil.copytree(DEMO / "pictures", folder / "photos")
        (folder / "ComfyUI" / "models" / "loras").mkdir(parents=True)

    def type(self, line):
        for long, short in self.SHORTER:
            line = line.replace(long, short)
        environment = os.environ | {"HOME": str(self.folder), "XDG_DATA_HOME": str(self.folder / "history")}
        result = subprocess.run(
            ["bash", "-c", line], cwd=self.folder, env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, line + "\n" + result.stdout[-1500:] + result.stderr
        if line.startswith("./run init"):
            self.shorten(self.folder / line.split()[2] / "project.toml")

    @staticmethod
    def shorten(project):
        text = project.read_text()
        for key, value in {"steps": 3, "every": 2, "warmup_steps": 0, "generate": 2, "max_tokens": 4}.items():
            text = re.sub(rf"^{key} = \d+", f"{key} = {value}", text, flags=re.MULTILINE)
        project.write_text(text)

    def follow(self, name):
        # The demos have tests of their own.
        lines = [line for line in shell_lines(DOCS / name, "sh") if not line.startswith("./run demo")]
        assert lines
        for line in lines:
            self.type(line)


def test_the_first_lora_reaches_comfyui(tmp_path):
    Reader(tmp_path).follow("first-lora.md")
    assert "LoRA" in halftune("inspect", tmp_path / "ComfyUI/models/loras/my-dog.safetensors").stdout
    assert Image.open(tmp_path / "snow.png").size == (64, 64)


@pytest.mark.full
def test_the_other_pages_commands_run(tmp_path, tiny_text):
    reader = Reader(tmp_path)
    reader.follow("first-lora.md")
    reader.type("cp my-dog/output/my-dog.safetensors ink.safetensors")
    shutil.copytree(DEMO / "pictures", tmp_path / "depth-maps")
    shutil.copy(next((DEMO / "edges").iterdir()), tmp_path / "room.png")
    shutil.copytree(tiny_text("smollm").folder, tmp_path / "HuggingFaceTB" / "SmolLM2-135M-Instruct")
    (tmp_path / "questions.jsonl").write_text(blocks(DOCS / "language-models.md", "json")[0])
    (tmp_path / "kohya.toml").write_text('network_module = "networks.lora"\nnetwork_dim = 4\n')
    for name in ("better-results", "language-models", "other-tools", "install"):
        reader.follow(f"{name}.md")
    assert (tmp_path / "inky-dog.safetensors").exists()
    assert (tmp_path / "merged" / "config.json").exists()
