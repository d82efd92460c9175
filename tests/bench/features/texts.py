"""What a text project does before and after its run."""

import json
import os
import shutil
import subprocess

import peft
import pyarrow as pa
import pyarrow.parquet as pq
import torch
import transformers

from tests.bench.features.inputs import chats, language_model, parameters_of, sentence, text_project
from tests.bench.features.timing import Timing, command_seconds, in_the_window, run, seconds_of
from tests.bench.features.training import peer_model
from tests.support.programs import ROOT

QUANTISER = ROOT / ".deps" / "llama.cpp" / "bin" / "llama-quantize"


def checking(scratch, scale):
    folder, records = language_model(scratch, 1), chats(2000 * scale)
    project = text_project(scratch, "checked-text", scale, records, model=folder)
    table = project.folder / "data.parquet"
    pq.write_table(pa.Table.from_pylist(records), table)
    readers = {
        "JSON lines": (project.data, lambda: map(json.loads, project.data.read_text().splitlines())),
        "Parquet": (table, lambda: pq.read_table(table).to_pylist()),
    }
    for name, (path, read) in readers.items():

        def tokenize(read=read):
            transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
                [one["messages"] for one in read()]
            )

        ours = command_seconds(*project.arguments("check", dataset__path=path))
        yield Timing(f"check: {name}", f"{len(records)} chats", ours, seconds_of(tokenize), "transformers")


def results(scratch, scale):
    project = text_project(scratch, "finished", scale, chats(2), train__steps=2, adapter__rank=48)
    run(*project.arguments("train"))
    adapter, out, size = project.output / "test", project.folder / "out", parameters_of(scale)

    def clear():
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()

    def flushed(work):
        """Ours are on the disk when the command ends."""
        clear()
        os.sync()
        return seconds_of(lambda: (work(), os.sync()), 1)

    def adapted():
        return peft.PeftModel.from_pretrained(peer_model(project.model, torch.bfloat16), adapter)

    ours = command_seconds(*project.arguments("export", "--out", out / "adapter"), before=clear)
    loaded = adapted()
    yield Timing(
        "export",
        size,
        ours,
        flushed(lambda: loaded.save_pretrained(out, save_embedding_layers=False)),
        "PEFT",
    )
    merging = ["merge", "--model", project.model, "--adapter", adapter, "--out"]
    ours = command_seconds(*merging, out / "merged", "--dtype", "bf16", before=clear)
    merged = flushed(lambda: adapted().merge_and_unload().save_pretrained(out))
    yield Timing("merge: a folder", size, ours, merged, "PEFT")
    ours = command_seconds(*merging, out / "merged.gguf", before=clear, tries=1)
    peer = None
    if QUANTISER.exists():
        # llama.cpp's converter is not packaged, so the peer gets that step for nothing.
        whole = project.folder / "whole.gguf"
        run(*merging, whole, "--dtype", "bf16")
        quantising = [QUANTISER, whole, out / "peer.gguf", "Q4_K_M", str(torch.get_num_threads())]
        peer = merged + flushed(lambda: subprocess.run(quantising, capture_output=True, check=True))
    yield Timing("merge: GGUF", size, ours, peer, "PEFT, llama.cpp")


def chatting(scratch, scale):
    """A turn, on the large model."""
    folder, question = language_model(scratch, 10), sentence(5, 30 * scale)
    flags = ["--model", folder, "--json", "--temperature", 0, "--max-tokens", 8 * scale]
    reply = json.loads(run("chat", *flags, input=question + "\n").splitlines()[-1])
    ids = torch.randint(900, (1, reply["read_tokens"]))
    lengths = dict.fromkeys(("min_new_tokens", "max_new_tokens"), reply["written_tokens"])
    with torch.inference_mode():
        model = peer_model(folder)
        peer = seconds_of(lambda: model.generate(ids, do_sample=False, **lengths), 1)
    size = f"{reply['read_tokens']} + {reply['written_tokens']} tokens"
    yield Timing("chat", size, reply["reading_seconds"] + reply["writing_seconds"], peer, "transformers")


def window(scratch, scale):
    settings = {"train__steps": 3, "preview__max_tokens": 16}
    seconds = in_the_window(
        "text", text_project(scratch, "window-text", scale, chats(700 * scale), **settings).file
    )
    yield Timing("window: check text", f"{700 * scale} chats", seconds["check"])
    for name, title in (
        ("start", "open a model"),
        ("train", "train text"),
        ("chat", "chat"),
        ("merge", "merge"),
    ):
        yield Timing(f"window: {title}", parameters_of(scale), seconds[name])
