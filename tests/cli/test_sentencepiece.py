"""The sentencepiece library in one process with LibTorch."""

import json
import os
import re
from pathlib import Path

from tests.support.programs import events_of, halftune
from tests.support.tiny_language_models import STORY, TextProject


def test_a_model_with_only_a_tokenizer_model_trains_and_libtorch_keeps_its_flags(tiny_text, tmp_path):
    model = tiny_text("llama2")
    assert not (model.folder / "tokenizer.json").exists()
    (tmp_path / "story.txt").write_text(STORY)
    project = TextProject(tmp_path / "project", model.folder, tmp_path / "story.txt", train__steps=2)

    tracing = os.environ | {"LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": str(tmp_path / "bindings")}
    report = json.loads(halftune(*project.arguments("check", "--json"), env=tracing).stdout)
    assert [text["tokens"] for text in report["texts"]] == [len(model.tokenizer(STORY).input_ids) + 1]

    trace = "".join(file.read_text() for file in tmp_path.glob("bindings.*"))
    bindings = re.findall(r"binding file (\S+) \S+ to (\S+) \S+ normal symbol `FLAGS_minloglevel'", trace)
    libraries = {tuple(Path(path).name.split(".")[0] for path in pair) for pair in bindings}
    assert libraries == {("libc10", "libc10"), ("libsentencepiece", "libsentencepiece")}

    assert events_of("finished", project.train())[0]["status"] == "completed"
