"""Each reply trains with its reasoning, once, after the prompt that transformers would give it."""

import pytest

from tests.reference.test_chats import ask, by_transformers, chat_of, examples_of, model_with
from tests.support.tiny_language_models import edit_json

# Its tokenizer, and a reply with the thought R.
STYLES = {
    "effort": ("qwen3_5", "R\n</think>\n\nGood day.<|im_end|>"),
    "channels": ("gemma", "<|channel>thought\nR\n<channel|>Good day.<turn|>"),
    "parts": ("ministral", "[THINK]R[/THINK]Good day.</s>"),
}
THOUGHTFUL = [
    {"content": "Good day.", "reasoning_content": "R"},
    {"content": [{"type": "thinking", "thinking": "R"}, {"type": "text", "text": "Good day."}]},
    {"content": "<think>\nR\n</think>\n\nGood day."},
    {"content": "<|channel>thought\nR\n<channel|>Good day."},
    {"content": "[THINK]R[/THINK]Good day."},
    {"content": "<think>R</think>Good day.", "reasoning_content": "R"},
]
EMPTY_CHANNEL = "<|channel>thought\n<channel|>"
QUESTION = {"role": "user", "content": "Hello"}
TOOLS = [{"type": "function", "function": {"name": "weigh", "description": "Weighs a hive."}}]
CALL = {"type": "function", "id": "a", "function": {"name": "weigh", "arguments": {"unit": "kg", "hive": 4}}}
SPELLED_CALL = '<|tool_call>call:weigh{hive:4,unit:<|"|>kg<|"|>}<tool_call|>'


def model_of(name, tmp_path):
    """Gemma's instruction models stop at the end of a turn."""
    folder, tokenizer = model_with(name, STYLES[name][0], tmp_path)
    if name == "channels":
        edit_json(folder / "tokenizer_config.json", eos_token="<turn|>")
    return folder, tokenizer


def prompt_of(tokenizer, chat, **variables):
    return by_transformers(tokenizer, chat, tokenize=False, add_generation_prompt=True, **variables)


def passages_of(folder, *chats, **request):
    return [chat["passages"] for chat in ask(model=folder, chats=chats, **request)["chats"]]


@pytest.mark.parametrize("name", STYLES)
def test_reasoning_in_any_form_trains_in_the_models_own_with_thinking_on(name, tmp_path):
    folder, tokenizer = model_of(name, tmp_path)
    prompt, reply = prompt_of(tokenizer, [QUESTION], enable_thinking=True), STYLES[name][1]
    for (passage,) in passages_of(folder, *([QUESTION, {"role": "assistant"} | form] for form in THOUGHTFUL)):
        assert passage["replies"] == [reply] and passage["text"].removesuffix("\n") == prompt + reply


@pytest.mark.parametrize("forgetful", [False, True])
def test_reasoning_that_a_template_drops_trains_in_a_passage_of_its_own(forgetful, tmp_path):
    folder, tokenizer = model_of("channels", tmp_path)
    chat = [QUESTION, {"role": "assistant"} | THOUGHTFUL[0]] * 2
    (passages,) = passages_of(folder, {"messages": chat, "chat_template_kwargs": {"forgetful": forgetful}})
    for passage, at in zip(passages, (1, 3), strict=True):
        prompt = prompt_of(tokenizer, chat[:at], enable_thinking=True)
        assert passage["replies"] == [STYLES["channels"][1]]
        assert passage["text"] == prompt + passage["replies"][0] + "\n"


@pytest.mark.parametrize("name", ["effort", "channels"])
def test_a_plain_reply_follows_the_prompt_with_thinking_off(name, tmp_path):
    folder, tokenizer = model_of(name, tmp_path)
    prompt = by_transformers(tokenizer, [QUESTION], add_generation_prompt=True, enable_thinking=False)
    chats = [chat_of("Hello", "Good day."), chat_of("Hello", "<think>\n\n</think>\n\nGood day.")]
    for example in examples_of(folder, chats, tmp_path):
        assert example["ids"][: example["trained"].index(True)] == prompt
        assert example["ids"].count(tokenizer.bos_token_id) == (name == "channels")
        trained = [id for id, flag in zip(example["ids"], example["trained"], strict=True) if flag]
        assert tokenizer.decode(trained) in ("Good day.<|im_end|>", "Good day.<turn|>")


def test_the_empty_thoughts_of_a_prompt_precede_each_reply_untrained(tmp_path):
    folder, tokenizer = model_of("channels", tmp_path)
    chat = chat_of("Hello", "<b>Good day.", "And?", "Good night.")
    ((passage,),) = passages_of(folder, chat)
    whole = by_transformers(tokenizer, chat, tokenize=False)
    assert passage["text"] == whole.replace("model\n", "model\n" + EMPTY_CHANNEL)
    assert passage["replies"] == ["<b>Good day.<turn|>", "Good night.<turn|>"]


def test_a_setting_decides_unless_the_record_does(tmp_path):
    folder, tokenizer = model_of("effort", tmp_path)
    plain, thoughtful = chat_of("Hello", "Good day."), [QUESTION, {"role": "assistant"} | THOUGHTFUL[2]]
    for thinking in (True, False):
        text = by_transformers(tokenizer, plain, tokenize=False, enable_thinking=thinking)
        own = {"messages": plain, "enable_thinking": thinking}
        assert passages_of(folder, own, thinking=not thinking)[0][0]["text"] == text
        answer = ask(model=folder, chats=[plain if thinking else thoughtful], thinking=thinking)["chats"][0]
        assert answer["passages"][0]["text"] == text
        assert answer["prompt"].endswith("<think>\n") == thinking


@pytest.mark.parametrize("remark", ["", "Let me see."])
def test_a_tools_result_inside_the_models_turn_does_not_train(remark, tmp_path):
    folder, tokenizer = model_of("channels", tmp_path)
    chat = [
        QUESTION,
        {"role": "assistant", "content": remark, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "a", "content": "31"},
        {"role": "assistant", "content": "Heavy."},
    ]
    (passages,) = passages_of(folder, {"messages": chat, "tools": TOOLS})
    replies = [reply for passage in passages for reply in passage["replies"]]
    assert replies == [SPELLED_CALL + remark + "<|tool_response>", "Heavy.<turn|>"]
    whole = by_transformers(tokenizer, chat, tokenize=False, tools=TOOLS)
    assert passages[-1]["text"].replace(EMPTY_CHANNEL, "") == whole


@pytest.mark.parametrize("together", [True, False])
def test_the_results_that_a_reply_holds_itself_do_not_train(together, tmp_path):
    folder, _ = model_of("channels", tmp_path)
    results = [{"name": "weigh", "response": {"kg": weight}} for weight in (31, 32)]
    call = {"role": "assistant", "tool_calls": [CALL], "tool_responses": results}
    answer = {"role": "assistant", "content": "Heavy."}
    chat = [QUESTION, call | answer] if together else [QUESTION, call, answer]
    ((passage,),) = passages_of(folder, {"messages": chat, "tools": TOOLS})
    assert passage["replies"] == [SPELLED_CALL + "<|tool_response>", "Heavy.<turn|>"]
    assert "{kg:32}<tool_response|>" in passage["text"]
