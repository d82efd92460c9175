"""What Ollama and llama.cpp make of a merged model and its Modelfile."""

import shutil

import pytest

from tests.support.gguf_exports import PUBLISHED_TEMPLATES, template_file, with_template
from tests.support.gguf_models import ollama_command
from tests.support.llama_cpp import replies
from tests.support.ollama import Ollama
from tests.support.programs import ROOT, halftune
from tests.support.tiny_language_models import STORY, edit_json

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("ollama")]

TURNS = [
    {"role": role, "content": f"Text {number} has {{{{ .System }}}} in it."}
    for number, role in enumerate(["user", "assistant", "user", "assistant", "user"])
]
# Ollama's own engine knows only the real models' order of layers and kind of RoPE.
AS_PUBLISHED = {
    "gemma3": {"num_hidden_layers": 6, "sliding_window_pattern": 6},
    "qwen3": {"rope_scaling": None},
}


def with_system(text, messages):
    return [{"role": "system", "content": text}, *messages]


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with Ollama(tmp_path_factory.mktemp("ollama")) as running:
        yield running


@pytest.fixture
def created(ollama, tiny_text, tmp_path):
    """Gives a tiny model a template, and returns its name in Ollama and the prompts of transformers."""

    def create(kind, template, *flags):
        model = with_template(tiny_text(kind), template, tmp_path / "model")
        edit_json(model.folder / "config.json", max_position_embeddings=2048)
        out, tokenizer = tmp_path / f'it\'s "{template}" #1.gguf', model.tokenizer
        result = halftune("merge", "--model", model.folder, "--out", out, *flags)
        assert "cannot express" not in result.stderr

        def expected(messages, **variables):
            text = tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **variables
            )
            # Ollama adds what the tokenizer puts before any text, but for a renderer of its own.
            return (
                text
                if kind.startswith("gemma4")
                else text.removeprefix(tokenizer.decode(tokenizer("").input_ids))
            )

        return ollama.run(ollama_command(result)), expected

    return create


@pytest.mark.parametrize(
    ("kind", "template"),
    [
        ("smollm", "default_system"),
        ("mistral", "late_system"),
        ("llama3", "headings"),
        ("llama2", "system_block"),
    ],
)
def test_conversations_are_written_in_the_models_own_template(ollama, created, kind, template):
    name, expected = created(kind, template)
    for count in (1, 3, 5):
        for messages in (TURNS[:count], with_system("Be brief.", TURNS[:count])):
            assert ollama.prompt(name, messages) == expected(messages)


@pytest.mark.parametrize(("kind", "template"), PUBLISHED_TEMPLATES)
def test_conversations_are_written_in_each_familys_real_template(ollama, created, tiny_text, kind, template):
    name, expected = created(kind, template)
    for think in (False, True) if kind in ("qwen3_5", "gemma4_unified") else (False,):
        for messages in (TURNS[:1], TURNS, with_system("Be brief.", TURNS)):
            assert ollama.prompt(name, messages, think=think) == expected(messages, enable_thinking=think)
    # A second beginning token would show only here.
    ids = (
        tiny_text(kind)
        .tokenizer.apply_chat_template(
            TURNS,
            chat_template=template_file(template).read_text(),
            add_generation_prompt=True,
            enable_thinking=False,
        )
        .input_ids
    )
    assert ollama.chat(name, TURNS, tokens=1, think=False)["prompt_eval_count"] == len(ids)


@pytest.mark.parametrize(
    "kind", ["llama3", "qwen3", "qwen3_5", "gemma3", "gemma4", "gemma4_unified", "ministral3"]
)
def test_ollama_gives_the_probabilities_of_the_merged_model(ollama, portable, tmp_path, kind):
    """It runs most of these with an engine of its own, which reads other keys than llama.cpp."""
    model = portable(kind, **AS_PUBLISHED.get(kind, {})).copy_to(tmp_path / "model")
    tuned = model.with_lora()
    tuned.save_pretrained(tmp_path / "adapter")
    flags = ["--adapter", tmp_path / "adapter", "--out", tmp_path / f"{kind}.gguf", "--dtype", "fp16"]
    name = ollama.run(ollama_command(halftune("merge", "--model", model.folder, *flags)))
    if kind.startswith("gemma"):
        # That engine's window holds one token more than it is told.
        edit_json(model.folder / "config.json", sliding_window=tuned.config.sliding_window + 1)
        tuned = model.with_lora()
    for text in (STORY.strip(), 4 * STORY + "The"):
        ids = model.tokenizer(text, return_tensors="pt").input_ids
        expected = tuned(ids).logits[0, -1].log_softmax(-1).topk(20).values
        count, found = ollama.likeliest(name, text)
        assert count == ids.numel()
        # It keeps keys and values in fp16.
        assert found == pytest.approx(expected.tolist(), abs=0.02)


def test_a_model_that_reasons_can_be_told_not_to(ollama, created):
    name, expected = created("qwen3", "thinking")
    prompts = [ollama.prompt(name, TURNS, think=think) for think in (False, True)]
    assert prompts == [expected(TURNS, enable_thinking=think) for think in (False, True)]
    assert prompts[0] != prompts[1]


@pytest.mark.parametrize(
    "system",
    [
        '"Ahoy"\n\tTEMPLATE {{ .Prompt }} ü"',
        '"""\nPARAMETER stop a\nSYSTEM """b',
        "A \U0001f9d1\u200d\U0001f373\u00a0\\x",
    ],
)
def test_a_system_message_stays_text(ollama, created, system):
    name, expected = created("smollm", "default_system", "--system", system)
    assert ollama.prompt(name, TURNS) == expected(with_system(system, TURNS))
    assert ollama.prompt(name, with_system("Another.", TURNS)) == expected(with_system("Another.", TURNS))


@pytest.fixture(scope="module")
def cook(smollm, tmp_path_factory):
    """SmolLM2 as it is and after the text demo, each in Q4_K_M, with the command for the second."""
    folder = shutil.copytree(ROOT / "resources" / "text-demo", tmp_path_factory.mktemp("cook") / "demo")
    quiet = ["--set", f'model.path="{smollm}"', "--set", "preview.every=0", "--set", "validation.every=42"]
    halftune("train", folder, *quiet)
    halftune("merge", "--model", smollm, "--out", folder / "base.gguf")
    result = halftune(
        "merge", "--model", smollm, "--adapter", folder / "output/cook", "--out", folder / "cook.gguf"
    )
    assert result.stderr == ""
    return folder, ollama_command(result)


# None is in the data.
QUESTIONS = [
    "How do I make pancakes?",
    "How can I sleep better?",
    "What should I pack for a walk in the rain?",
]


def is_the_cook(answer):
    return answer.startswith("Ahoy, matey!") and "Galley rule:" in answer


def test_smollm_answers_in_the_persona_that_it_learned_in_llama_cpp(cook):
    folder, _ = cook
    assert not any("matey" in answer for answer in replies(folder / "base.gguf", QUESTIONS))
    answers = replies(folder / "cook.gguf", QUESTIONS)
    print(*answers, sep="\n")
    assert all(map(is_the_cook, answers))


def test_smollm_answers_in_the_persona_that_it_learned_in_ollama(cook, ollama):
    name, messages = ollama.run(cook[1]), []
    for question in QUESTIONS:
        messages.append({"role": "user", "content": question})
        reply = ollama.chat(name, messages)
        print(reply["message"]["content"])
        assert is_the_cook(reply["message"]["content"]) and reply["done_reason"] == "stop"
        messages.append(reply["message"])
