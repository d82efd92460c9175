"""What a quantised base costs SmolLM2-135M in perplexity, on the prose of Python's language reference."""

import platform
from pydoc_data.topics import topics

from tests.support.programs import events_of
from tests.support.real_model import SMOLLM, smollm_folder
from tests.support.tiny_language_models import TextProject

CHARACTERS, TOKENS = 64_000, 512


def prose():
    """Whole paragraphs, each once, with no code, grammar or tables."""
    paragraphs = dict.fromkeys(
        " ".join(paragraph.split())
        for name in sorted(topics)
        for paragraph in topics[name].split("\n\n")
        if paragraph[:1].isalpha() and paragraph.endswith(".") and "\n " not in paragraph
    )
    return "\n\n".join(paragraphs)[:CHARACTERS]


def measure(folder):
    """A new adapter changes nothing, so the validation before step 1 is of the base alone."""
    model = smollm_folder()
    if model is None:
        print(f"Skipped: {SMOLLM} is not in the Hugging Face cache, and cannot be downloaded")
        return True
    (folder / "prose.txt").write_text(prose())
    settings = {"train__sequence_length": TOKENS, "validation__share": 0.5}
    project = TextProject(folder / "perplexity", model, folder / "prose.txt", **settings)
    tokens = sum(text["trained_tokens"] for text in project.check()["texts"] if text["held_out"])
    print(f"{tokens} tokens of the language reference of Python {platform.python_version()}")
    print(f"{'Base':<8}{'MiB':>8}{'Perplexity':>12}{'To fp32':>10}")
    perplexity = {}
    for base in ("fp32", "fp16", "int8", "fp8", "nf4"):
        events = project.train("--stop-after", 1, precision__base=base, output__name=base)
        perplexity[base] = events_of("validation", events)[0]["perplexity"]
        modules = events_of("started", events)[0]["modules"]
        size = sum(state["bytes"] for state in modules if not state["trainable"]) / 2**20
        rise = perplexity[base] / perplexity["fp32"] - 1
        print(f"{base:<8}{size:>8.0f}{perplexity[base]:>12.3f}{rise:>+10.1%}")
    return True
