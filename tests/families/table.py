"""A row for each model family. test_families.py checks every row, and that none is missing."""

from dataclasses import dataclass

import numpy as np
import torch
from diffusers import EulerDiscreteScheduler
from peft import PeftModel
from PIL import Image

from tests.support.programs import Project, draw_pictures, halftune, probe
from tests.support.tiny_language_models import STORY, TextProject, write_records

SAMPLE = {
    "prompt": "a red fox",
    "negative": "blurry",
    "width": 64,
    "height": 48,
    "steps": 3,
    "guidance": 4,
    "seed": 7,
}
FLOW_SAMPLE = SAMPLE | {"width": 96, "height": 64}
IDS = torch.randint(900, (90,), generator=torch.Generator().manual_seed(0))


@dataclass
class ImageFamily:
    """Compared with its diffusers pipeline. `kind` names its small random model in tiny_models.py."""

    name: str
    kind: str
    formats: tuple = ("kohya", "diffusers")  # that the pipeline loads

    def model(self, request):
        return request.getfixturevalue("tiny")(self.kind)

    def project(self, model, folder, large=False):
        """A large one's activations outweigh the model."""
        draw_pictures(folder / "data", [(64, 64, "a ball"), (64, 64, "a kite")])
        return Project(folder, model.file, folder / "data", train__resolution=256 if large else 64)

    def ours(self, model, **adapter):
        return probe("sample", model=model.file, sampler="euler", **SAMPLE, **adapter)

    def theirs(self, model, adapter=None):
        return {"latents": self._generate(model, adapter, "latent")}

    def assert_generates_alike(self, model, folder):
        flags = [word for name, value in SAMPLE.items() for word in (f"--{name}", value)]
        flags += ["--sampler", "euler", "--precision", "fp32", "--out", folder / "fox.png"]
        halftune("sample", "--model", model.folder, *flags)
        expected = np.asarray(self._generate(model, None, "pil")[0], int)
        assert np.abs(np.asarray(Image.open(folder / "fox.png"), int) - expected).max() <= 1

    @staticmethod
    def _generate(model, adapter, output_type):
        pipeline = model.pipeline()
        pipeline.scheduler = model.scheduler(EulerDiscreteScheduler)
        if adapter:
            pipeline.load_lora_weights(adapter)
        return pipeline(
            SAMPLE["prompt"],
            negative_prompt=SAMPLE["negative"],
            width=SAMPLE["width"],
            height=SAMPLE["height"],
            num_inference_steps=SAMPLE["steps"],
            guidance_scale=SAMPLE["guidance"],
            generator=torch.Generator().manual_seed(SAMPLE["seed"]),
            output_type=output_type,
        ).images


@dataclass
class FlowFamily(ImageFamily):
    """`kind` names its small random model in flow_kinds.py."""

    def model(self, request):
        return request.getfixturevalue("tiny_flow")(self.kind)

    def project(self, model, folder, large=False):
        draw_pictures(folder / "data", [(64, 64, "a ball"), (64, 64, "a red kite")])
        return model.project(folder, folder / "data", train__resolution=512 if large else 64)

    def ours(self, model, **adapter):
        return probe("sample", model=model.file, sampler="euler", **FLOW_SAMPLE, **adapter)

    def theirs(self, model, adapter=None):
        return {"latents": model.generate(model.pipeline(adapter), **FLOW_SAMPLE).latents}

    def assert_generates_alike(self, model, folder):
        flags = [word for name, value in FLOW_SAMPLE.items() for word in (f"--{name}", value)]
        halftune(
            "sample", "--model", model.folder, *flags, "--precision", "fp32", "--out", folder / "fox.png"
        )
        expected = np.asarray(model.generate(model.pipeline(), **FLOW_SAMPLE).image, int)
        assert np.abs(np.asarray(Image.open(folder / "fox.png"), int) - expected).max() <= 1


@dataclass
class TextFamily:
    """Compared with transformers and PEFT. `kind` names its small random model in tiny_language_models.py."""

    name: str
    kind: str
    formats = ("peft",)

    def model(self, request):
        return request.getfixturevalue("tiny_text")(self.kind)

    def project(self, model, folder, large=False):
        texts = [{"text": STORY * count} for count in ((9, 7, 4) if large else (1, 2))]
        return TextProject(folder, model.folder, write_records(folder / "stories.jsonl", texts))

    def ours(self, model, **adapter):
        return probe("whole", {"ids": IDS}, "llama-probe", model=model.folder, lengths=[len(IDS)], **adapter)

    def theirs(self, model, adapter=None):
        reference = PeftModel.from_pretrained(model.load(), adapter) if adapter else model.load()
        return {"logits": reference(IDS[None]).logits[0].detach()}

    def assert_generates_alike(self, model, folder):
        flags = ["--prompt", STORY.strip(), "--chat", "off", "--temperature", 0, "--max-tokens", 5]
        written = halftune("sample", "--model", model.folder, "--precision", "fp32", *flags).stdout
        prompt = model.tokenizer(STORY.strip(), return_tensors="pt").input_ids
        reference = model.load()
        # Halftune never writes an embedding row that has no token.
        padding = list(range(len(model.tokenizer), reference.config.get_text_config().vocab_size))
        ids = reference.generate(prompt, do_sample=False, max_new_tokens=5, suppress_tokens=padding)
        ids = ids[0, prompt.shape[1] :]
        assert letters(written) == letters(model.tokenizer.decode(ids, skip_special_tokens=True)) != ""


def letters(text):
    """A random model's bytes may be no text, and each library marks those in its own way."""
    return "".join(letter for letter in text if letter.isascii() and letter.isalnum())


FAMILIES = [
    ImageFamily("sd1", "sd1"),
    ImageFamily("sd2", "sd2"),
    ImageFamily("sdxl", "sdxl"),
    FlowFamily("klein_4b", "klein"),
    FlowFamily("z_image", "z_image"),
    FlowFamily("krea2", "krea2", formats=("diffusers",)),
    FlowFamily("anima", "anima", formats=("diffusers",)),
    FlowFamily("qwen_image", "qwen_image"),
    FlowFamily("flux3", "flux3", formats=("diffusers",)),
    TextFamily("llama", "llama3"),
    TextFamily("mistral", "mistral"),
    TextFamily("qwen2", "qwen2"),
    TextFamily("qwen3", "qwen3"),
    TextFamily("qwen3_5", "qwen3_5"),
    TextFamily("gemma3", "gemma3"),
    TextFamily("gemma4", "gemma4"),
    TextFamily("ministral3", "ministral3"),
]
# Told from a relative only by a width that no small model has.
LARGER_RELATIVES = ["klein_9b"]
