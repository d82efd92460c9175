"""halftune chat: transformers' replies to the whole conversation, from reading only what is new."""

import itertools
import json
import os
import pty
import select
import signal
import subprocess

import pytest
import torch
from peft import PeftModel

from tests.families.table import letters
from tests.support.programs import BIN, events_of, halftune, refusal, warnings_of
from tests.support.tiny_language_models import STORY, edit_json
from tests.support.tiny_tokenizers import VOCABULARY_LIMIT

MESSAGES = ["Who keeps the lamp?", STORY.strip(), "And then?", "Count."]
TOKENS = 12
TURNS = "{% for turn in messages %}{{ turn.role }}:\n{{ turn.content }}{{ eos_token }}\n{% endfor %}"
KEEPING = TURNS + "{% if add_generation_prompt %}assistant:\n{% endif %}"
# As those of thinking models do, it opens the last reply otherwise than the earlier ones.
EMPTY_THOUGHT = "<think>\n\n</think>\n\n"
REWRITING = KEEPING.replace("{% endif %}", EMPTY_THOUGHT + "{% endif %}")


@pytest.fixture
def chatting(tiny_text, tmp_path):
    def model_with(kind="smollm", template=KEEPING, **config):
        model = tiny_text(kind).copy_to(tmp_path / kind)
        (model.folder / "chat_template.jinja").write_text(template)
        edit_json(model.folder / "config.json", **config)
        model.template = template
        return model

    return model_with


def arguments_for(model, *flags):
    usual = {"--precision": "fp32", "--max-tokens": TOKENS}
    kept = [word for item in usual.items() if item[0] not in flags for word in item]
    return ["chat", "--model", model.folder, *kept, *flags]


def chat(model, *flags, messages=MESSAGES, status=0):
    lines = "".join(message + "\n" for message in messages)
    result = halftune(
        *arguments_for(model, "--json", *flags), input=lines, errors="surrogateescape", status=status
    )
    return [json.loads(line) for line in result.stdout.split("\n")[:-1]]


def texts_of(events):
    return [reply["text"] for reply in events_of("reply", events)]


def assert_as_transformers(model, reference, messages, replies, history=()):
    history = list(history)
    # The model has more rows than its tokenizer has tokens.
    unknown = list(range(len(model.tokenizer), VOCABULARY_LIMIT))
    greedy = {"do_sample": False, "max_new_tokens": TOKENS, "suppress_tokens": unknown}
    for message, reply in zip(messages, replies, strict=True):
        history.append({"role": "user", "content": message})
        prompt = model.tokenizer.apply_chat_template(
            history, chat_template=model.template, add_generation_prompt=True, return_tensors="pt"
        ).input_ids
        ids = reference.generate(input_ids=prompt, **greedy)[0, prompt.numel() :]
        assert (reply["prompt_tokens"], reply["written_tokens"]) == (prompt.numel(), len(ids))
        ids = ids[ids != model.tokenizer.eos_token_id]
        assert letters(reply["text"]) == letters(model.tokenizer.decode(ids))
        history.append({"role": "assistant", "content": reply["text"]})
    assert any(letters(reply["text"]) for reply in replies)


def assert_reads_only_the_last_turn(model, replies):
    """The model's own tokens may not be those of their text, so at worst its last reply is read again."""
    assert replies[0]["read_tokens"] == replies[0]["prompt_tokens"]
    reopened = len(model.tokenizer.tokenize(EMPTY_THOUGHT)) if EMPTY_THOUGHT in model.template else 0
    for before, reply in itertools.pairwise(replies):
        assert 0 < reply["read_tokens"] <= reply["prompt_tokens"] - before["prompt_tokens"] + reopened
    assert replies[-1]["read_tokens"] < replies[-1]["prompt_tokens"] / 2


@pytest.mark.parametrize(
    ("kind", "template"),
    [
        ("smollm", KEEPING),
        ("mistral", REWRITING),
        ("qwen3_5", REWRITING),
        ("gemma4", KEEPING),
        ("gemma4_unified", REWRITING),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_each_reply_is_that_of_transformers_and_peft_to_the_whole_conversation(
    chatting, tmp_path, kind, template
):
    model = chatting(kind, template)
    model.with_lora().save_pretrained(tmp_path / "adapter")
    events = chat(model, "--adapter", tmp_path / "adapter", "--system", "Be brief.")
    replies = events_of("reply", events)
    reference = PeftModel.from_pretrained(model.load(), tmp_path / "adapter")
    assert_as_transformers(model, reference, MESSAGES, replies, [{"role": "system", "content": "Be brief."}])
    assert_reads_only_the_last_turn(model, replies)
    assert "".join(piece["text"] for piece in events_of("text", events)) == "".join(texts_of(events))
    assert len(events_of("text", events)) > 2 * len(replies)


@pytest.mark.parametrize("kind", ["mistral", "qwen3_5", "gemma4"])
def test_a_gpu_replays_its_steps_and_writes_the_same(chatting, gpu, kind):
    model = chatting(kind, REWRITING)
    replies = events_of("reply", chat(model, messages=MESSAGES[:3]))
    assert sum(period.replays for period in gpu.periods()) > sum(own["written_tokens"] - 3 for own in replies)
    assert_as_transformers(model, model.load(), MESSAGES[:3], replies)
    assert_reads_only_the_last_turn(model, replies)


def test_dynamic_rope_reads_a_long_conversation_anew(chatting):
    model = chatting("biased")
    replies = events_of("reply", chat(model, messages=MESSAGES[:3]))
    assert replies[-1]["read_tokens"] == replies[-1]["prompt_tokens"] > 80
    assert_as_transformers(model, model.load(), MESSAGES[:3], replies)


def test_a_first_reply_is_what_sample_writes_and_a_pipe_gets_only_the_replies(chatting):
    model = chatting()
    flags = ["--temperature", 0.9, "--seed", 5]
    replies = texts_of(chat(model, *flags))
    assert replies != texts_of(chat(model))
    sampled = halftune("sample", *arguments_for(model, *flags)[1:], "--prompt", MESSAGES[0]).stdout
    # As Notepad saves it: with a byte order mark, CRLF, and no last line break.
    saved = ("\ufeff" + "\r\n \r\n\r\n".join(MESSAGES)).encode()
    command = [BIN / "halftune", *map(str, arguments_for(model, *flags))]
    piped = subprocess.run(command, input=saved, capture_output=True, check=True)
    assert piped.stdout.decode() == "".join(reply + "\n" for reply in replies)
    assert sampled.splitlines() == (replies[0] + "\n").splitlines()
    assert f"The reply was cut off after {TOKENS} tokens." in piped.stderr.decode()


def test_a_line_that_is_refused_loses_nothing_of_the_conversation(chatting):
    model = chatting()
    events = chat(model, messages=[MESSAGES[0], "caf\udce9", STORY * 40, "H\0i\0", *MESSAGES[1:]], status=2)
    errors = {error["line"]: error["message"] for error in events_of("error", events)}
    assert list(errors) == [2, 3, 4]
    assert "not UTF-8" in errors[2] and "room for only 511" in errors[3] and "not UTF-8" in errors[4]
    assert texts_of(events) == texts_of(chat(model))


def test_the_oldest_turns_are_forgotten_when_the_context_is_full(chatting):
    model = chatting(max_position_embeddings=256)
    messages = [f"What is in box {number}?" for number in range(9)]
    events = chat(model, "--system", "Be brief.", messages=messages)
    assert "outgrown the 256 tokens that the model can read" in warnings_of(events)
    replies = events_of("reply", events)
    assert max(reply["prompt_tokens"] + reply["written_tokens"] for reply in replies) <= 256
    turn = next(at for at in range(1, 9) if replies[at]["prompt_tokens"] < replies[at - 1]["prompt_tokens"])
    gone = int(warnings_of(events).split("its oldest ")[1].split()[0])
    assert 1 < gone < turn
    history = [{"role": "system", "content": "Be brief."}]
    for message, reply in zip(messages[gone:turn], replies[gone:turn], strict=True):
        history += [{"role": "user", "content": message}, {"role": "assistant", "content": reply["text"]}]
    assert_as_transformers(model, model.load(), [messages[turn]], [replies[turn]], history)

    edit_json(model.folder / "generation_config.json", eos_token_id=None)
    (long,) = events_of("reply", chat(model, "--max-tokens", 900, messages=["Hi"]))
    assert (long["end"], long["prompt_tokens"] + long["written_tokens"]) == ("context", 256)


def test_a_full_gpu_offloads_and_then_forgets(chatting, gpu):
    model = chatting(max_position_embeddings=8192)
    messages = [f"{number}. {STORY * 4}" for number in range(12)]
    flags = ["--max-tokens", 2]
    roomy = chat(model, *flags, messages=messages[:2])
    gpu.plug_in(cap=gpu.peak())
    events = chat(model, *flags, messages=messages)
    warnings = warnings_of(events)
    assert warnings.index("now offloaded") < warnings.index("tokens that fit in memory")
    assert len(texts_of(events)) == len(messages) and texts_of(events)[:2] == texts_of(roomy)


def test_reasoning_that_the_template_opens_is_shown_whole(chatting):
    model = chatting(template=TURNS + "{% if add_generation_prompt %}assistant:\n<think>\n{% endif %}")
    events = chat(model, messages=MESSAGES[:1])
    assert texts_of(events)[0].startswith("<think>\n")
    assert texts_of(events) == ["".join(piece["text"] for piece in events_of("text", events))]


def test_a_model_with_no_template_continues_each_line(tiny_text, tiny):
    model = tiny_text("llama3")
    events = chat(model, messages=["The lamp", "The lamp"])
    assert warnings_of(events).count("each line is continued by itself") == 1
    sampled = halftune("sample", *arguments_for(model)[1:], "--prompt", "The lamp").stdout
    assert [letters(text) for text in texts_of(events)] == [letters(sampled)] * 2
    assert "has no chat template" in refusal(*arguments_for(model, "--system", "Be brief."))
    assert "is not a language model" in refusal("chat", "--model", tiny("sd1").file)


def repeating(model, text):
    """Makes it write that text's first token for ever."""
    weights = model.load()
    for layer in weights.model.layers:
        layer.self_attn.o_proj.weight.data.zero_()
        layer.mlp.down_proj.weight.data.zero_()
    weights.model.norm.weight.data.fill_(1)
    weights.model.embed_tokens.weight.data.fill_(1)
    with torch.no_grad():
        weights.model.embed_tokens.weight[model.tokenizer(text, add_special_tokens=False).input_ids[0]] = 2
    weights.config.max_position_embeddings = 2**20
    weights.save_pretrained(model.folder)
    return [BIN / "halftune", *map(str, arguments_for(model, "--max-tokens", 2**19))]


def test_a_reader_who_leaves_ends_the_chat(chatting):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(repeating(chatting(), "z"), **pipes) as program:
        try:
            program.stdin.write(b"Hi\n")
            program.stdin.flush()
            assert program.stdout.read(3) == b"zzz"
            program.stdout.close()
            assert program.wait(60) == 1
        finally:
            program.kill()


def test_at_a_terminal_ctrl_c_stops_the_reply_and_ctrl_d_the_chat(chatting):
    ours, theirs = pty.openpty()
    seen = bytearray()

    def wait_for(words):
        start = len(seen)
        while words not in seen[start:]:
            assert select.select([ours], [], [], 60)[0], seen[-200:]
            seen.extend(os.read(ours, 1))

    with subprocess.Popen(
        repeating(chatting(), "\x1b"), stdin=theirs, stdout=theirs, stderr=theirs
    ) as program:
        try:
            wait_for(b"\n> ")
            for message in (b"Hi\n", b"Again\n"):
                os.write(ours, message)
                wait_for(rb"\u001b" * 3)
                program.send_signal(signal.SIGINT)
                wait_for(b"\n> ")
            os.write(ours, b"\x04")
            assert program.wait(60) == 0
        finally:
            program.kill()
            os.close(ours)
            os.close(theirs)
    assert b"\x1b" not in seen


def test_a_real_model_remembers_a_name(smollm):
    lines = "Hello! My name is Marisol.\nWhat is the capital of France?\nWhat is my name?\n"
    result = halftune("chat", "--model", smollm, "--max-tokens", 40, "--json", input=lines)
    replies = events_of("reply", map(json.loads, result.stdout.splitlines()))
    assert "Paris" in replies[1]["text"] and "Marisol" in replies[2]["text"]
    # Only the last reply's end, the question and the next reply's opening.
    assert all(reply["read_tokens"] < 20 for reply in replies[1:])
