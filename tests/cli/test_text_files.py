"""The packings and encodings in which datasets of text come."""

import bz2
import datetime
import gzip
import json
import lzma
import os
import random
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from transformers import AutoTokenizer

from tests.support.compare import assert_identical
from tests.support.programs import BIN, halftune, refusal, warnings_of
from tests.support.tiny_language_models import STORY, TextProject

RECORDS = [
    {"messages": [{"role": "user", "content": f"Café {number}?"}, {"role": "assistant", "content": "猫\n"}]}
    for number in range(300)
]
RECORDS[1]["messages"] += [
    {"role": "user", "content": "More"},
    {"role": "assistant", "content": "No", "weight": 0},
]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS).encode()
TABLE = pa.Table.from_pylist(RECORDS)


def parquet(table=TABLE, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size=280, **options)
    return sink.getvalue().to_pybytes()


def arrow(new=pa.ipc.new_stream, table=TABLE, **options):
    sink = pa.BufferOutputStream()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=100)
    return sink.getvalue().to_pybytes()


def in_two_members(compress):
    return compress(LINES[:999]) + compress(LINES[999:])


PACKINGS = {
    "snappy.parquet": parquet(),
    "zstd.parquet": parquet(compression="zstd"),
    "misnamed.txt": parquet(),
    "stream.arrow": arrow(),
    "file.feather": arrow(pa.ipc.new_file, compression="lz4"),
    "twice.parquet.gz": gzip.compress(parquet()),
    "a.jsonl.gz": in_two_members(gzip.compress),
    "b.json.zst": in_two_members(lambda part: pa.compress(part, "zstd", asbytes=True)),
    "c.jsonl.bz2": in_two_members(bz2.compress),
    "d.jsonl.xz": in_two_members(lzma.compress),
    "e.jsonl.lz4": pa.compress(LINES, "lz4", asbytes=True),
    "f.gz": gzip.compress(LINES),
}


@pytest.fixture
def holding(tiny_text, tmp_path):
    """holding({"a.txt": b"words"}) is a project on a folder with those files, and any written before."""

    def make(files, **settings):
        for name, content in files.items():
            path = tmp_path / "data" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return TextProject(tmp_path, tiny_text("smollm").folder, tmp_path / "data", **settings)

    return make


def by_file(report):
    files = {}
    for text in report["texts"]:
        files.setdefault(os.path.basename(text.pop("path")), []).append(text)
    return files


def test_every_packing_gives_the_examples_of_json_lines(holding):
    report = holding(PACKINGS | {"plain.jsonl": LINES}).check()
    files = by_file(report)
    assert report["warnings"] == [] and len(files["plain.jsonl"]) == len(RECORDS)
    for name in PACKINGS:
        assert files[name] == files["plain.jsonl"], name


def test_every_type_of_column_that_holds_text_is_read(holding):
    plain = pa.array(["Café", "猫"])
    columns = [plain.cast(kind) for kind in (pa.large_string(), pa.string_view(), pa.binary())]
    columns += [
        plain.dictionary_encode(),
        pa.array([json.dumps(text) for text in plain.to_pylist()], pa.json_()),
    ]
    beside = {"id": [1, None], "score": [0.5, float("nan")], "created_at": [datetime.date(2024, 1, 2)] * 2}
    tables = [pa.table({"text": column} | beside) for column in columns]
    files = {f"a{at}.parquet": parquet(table) for at, table in enumerate(tables)}
    files |= {f"b{at}.arrow": arrow(table=table) for at, table in enumerate(tables)}
    texts = holding(files, dataset__end_of_text=False, dataset__prefix=">").check()["texts"]
    assert [text["text"] for text in texts] == [">Café", ">猫"] * len(files)


@pytest.mark.parametrize("name", ["snappy.parquet", "stream.arrow", "a.jsonl.gz", "b.json.zst", "d.jsonl.xz"])
def test_a_file_that_is_cut_short_is_refused(holding, name):
    project = holding({name: PACKINGS[name][:-40]})
    assert f"{name}: is damaged or cut short" in refusal(*project.arguments("check"))


def test_a_bad_row_is_refused_by_its_number(holding):
    project = holding({"a.parquet": parquet(pa.table({"text": [b"words", b"\x89PNG\xff"]}))})
    assert "a.parquet, row 2: " in refusal(*project.arguments("check"))


def test_a_folder_from_the_hub_trains_as_its_training_records_do(holding, tmp_path):
    card = b"---\nconfigs:\n- config_name: default\n  data_files:\n  - split: train\n    path: data/train-*\n"
    card += b"  - split: test\n    path: data/test-*\n---\n# Cats\n"
    shards = {
        "data/train-00000-of-00002.parquet": parquet(TABLE[:200]),
        "data/train-00001-of-00002.parquet": parquet(TABLE[200:]),
        "data/test-00000-of-00001.parquet": parquet(TABLE[:5]),
    }
    project = holding(shards | {"README.md": card, ".gitattributes": b"*"}, train__steps=2)
    warning = warnings_of(project.train())
    assert "not for training are left out: data/test-00000-of-00001.parquet" in warning
    (tmp_path / "a.jsonl").write_bytes(LINES)
    project.train(dataset__path=tmp_path / "a.jsonl", output__name="plain")
    assert_identical(project.exported(), project.exported("plain"))


@pytest.mark.parametrize(
    ("encoding", "name", "text"),
    [
        ("gbk", "a.csv", "question,answer\n你好吗？,很好。\n"),
        ("windows-1251", "a.txt", "Title\nБелая собака.\n"),
    ],
)
def test_a_code_page_is_refused_until_it_is_named(holding, encoding, name, text):
    project = holding({name: text.encode(encoding), "twin-" + name: text.encode()})
    message = refusal(*project.arguments("train"))
    assert f"{name}, line 2: is not text in UTF-8. Save it as UTF-8, or set dataset.encoding" in message
    files = by_file(project.check(dataset__encoding=encoding))
    assert files[name] == files["twin-" + name]
    assert "an encoding's name" in refusal(*project.arguments("check", dataset__encoding="chinese-ish"))
    new = project.folder / "new"
    halftune("init", new, "--model", project.model, "--data", project.data, "--encoding", encoding)
    assert f'encoding = "{encoding}"' in (new / "project.toml").read_text()


@pytest.mark.parametrize("kind", ["smollm", "llama2"])
def test_a_long_document_has_the_tokens_of_the_whole_wherever_it_is_cut(tiny_text, tmp_path, kind):
    draw = random.Random(0)
    parts = [
        " ".join(draw.choices(STORY.split(), k=110_000)),
        "你好，世界。" * 32_000,
        "\nThe end\n" * 30_000,
    ]
    (tmp_path / "a.txt").write_text("".join(parts))
    model = tiny_text(kind).folder
    settings = {"dataset__overlap": 7, "dataset__end_of_text": False, "train__sequence_length": 200}
    texts = TextProject(tmp_path, model, tmp_path / "a.txt", **settings).check()["texts"]
    reference = AutoTokenizer.from_pretrained(model)("".join(parts)).input_ids
    assert sum(text["trained_tokens"] for text in texts) == len(reference) - 1
    assert "".join(part for text in texts for part in text["trained"]).endswith("".join(parts)[20:])


def test_the_memory_of_a_check_is_near_that_of_the_tokens(holding):
    def peak_and_tokens(size):
        project = holding({"a.txt": (STORY.replace("\n", " ") * (size // len(STORY))).encode()})
        with subprocess.Popen(
            [BIN / "halftune", *project.arguments("check", "--json")], stdout=subprocess.PIPE
        ) as check:
            # It waits with all its memory until the rest is read.
            printed = check.stdout.read(1)
            with open(f"/proc/{check.pid}/status") as status:
                peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
            texts = json.loads(printed + check.stdout.read())["texts"]
        return 1024 * peak, sum(text["tokens"] for text in texts)

    (small, few), (large, many) = peak_and_tokens(1_000_000), peak_and_tokens(4_000_000)
    assert large - small < 2 * (4 * (many - few) + 3_000_000)
