"""Small random models of each family, built and saved by diffusers and transformers."""

import copy
import functools

import torch
from diffusers import (
    AutoencoderKL,
    DDPMScheduler,
    EulerDiscreteScheduler,
    StableDiffusionPipeline,
    StableDiffusionXLPipeline,
    UNet2DConditionModel,
)
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection, CLIPTokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

from tests.support.programs import ROOT
from tools.single_file import save_single_file

FAMILIES = ["sd1", "sd2", "sdxl"]
DOWN, UP = "DownBlock2D", "UpBlock2D"
ATTENDING_DOWN, ATTENDING_UP = "CrossAttnDownBlock2D", "CrossAttnUpBlock2D"


def make_unet(family):
    options = {
        "down_block_types": (ATTENDING_DOWN, ATTENDING_DOWN, DOWN),
        "up_block_types": (UP, ATTENDING_UP, ATTENDING_UP),
        "attention_head_dim": 2 if family == "sd1" else (1, 2, 4),
        "use_linear_projection": family != "sd1",
        "upcast_attention": family == "sd2",
        "cross_attention_dim": 32,
    }
    if family == "sdxl":
        options |= {
            "down_block_types": (DOWN, ATTENDING_DOWN, ATTENDING_DOWN),
            "up_block_types": (ATTENDING_UP, ATTENDING_UP, UP),
            "transformer_layers_per_block": (1, 1, 2),
            "cross_attention_dim": 32 + 48,
            "addition_embed_type": "text_time",
            "addition_time_embed_dim": 8,
            "projection_class_embeddings_input_dim": 48 + 6 * 8,
        }
    return UNet2DConditionModel(sample_size=8, block_out_channels=(32, 48, 64), norm_num_groups=4, **options)


def make_vae(family):
    return AutoencoderKL(
        block_out_channels=(8, 8, 16, 16),
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        norm_num_groups=4,
        scaling_factor=0.13025 if family == "sdxl" else 0.18215,
    )


def make_text_encoders(family):
    def config(width, activation):
        # The wrong special ids are those of the real files.
        return CLIPTextConfig(
            hidden_size=width,
            intermediate_size=2 * width,
            projection_dim=width,
            num_hidden_layers=3,
            num_attention_heads=width // 16,
            hidden_act=activation,
            bos_token_id=0,
            eos_token_id=2,
        )

    encoders = [CLIPTextModel(config(32, "gelu" if family == "sd2" else "quick_gelu"))]
    return [*encoders, CLIPTextModelWithProjection(config(48, "gelu"))] if family == "sdxl" else encoders


@functools.cache
def make_tokenizer(pad):
    lines = (ROOT / ".deps" / "clip-merges.txt").read_text().split("\n")[1:-1]
    merges = [tuple(line.split(" ")) for line in lines]
    letters = list(bytes_to_unicode().values())
    words = map("".join, merges)
    tokens = [*letters, *(letter + "</w>" for letter in letters), *words, "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    return CLIPTokenizer(vocabulary, merges, pad_token=pad, model_max_length=77)


def copy_of(pipeline):
    tokenizers = [part for name, part in pipeline.components.items() if name.startswith("tokenizer")]
    return copy.deepcopy(pipeline, {id(tokenizer): tokenizer for tokenizer in tokenizers})


class TinyModel:
    """The kind is a family, or "sdxl-ztsnr". SD 2.x and that one predict v."""

    def __init__(self, kind, folder):
        torch.manual_seed(0)
        self.family = kind.split("-")[0]
        self.zero_terminal_snr = kind.endswith("ztsnr")
        self.predicts_v = kind == "sd2" or self.zero_terminal_snr
        unet, vae, encoders = make_unet(self.family), make_vae(self.family), make_text_encoders(self.family)
        for module in (unet, vae, *encoders):
            module.requires_grad_(False).eval()
            # Fresh norms and biases are all ones and zeros, which would hide a mix-up.
            for parameter in module.parameters():
                if parameter.dim() == 1:
                    parameter.add_(0.1 * torch.randn_like(parameter))

        parts = {
            "unet": unet,
            "vae": vae,
            "text_encoder": encoders[0],
            "tokenizer": make_tokenizer("!" if self.family == "sd2" else "<|endoftext|>"),
            "scheduler": self.scheduler(EulerDiscreteScheduler, steps_offset=1),
        }
        if self.family == "sdxl":
            second = {"text_encoder_2": encoders[1], "tokenizer_2": make_tokenizer("!")}
            self._pipeline = StableDiffusionXLPipeline(**parts, **second)
        else:
            unsafe = {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
            self._pipeline = StableDiffusionPipeline(**parts, **unsafe)
        self._pipeline.set_progress_bar_config(disable=True)

        self.folder = folder / "diffusers"
        self.file = folder / "model.safetensors"
        self._pipeline.save_pretrained(self.folder)
        markers = {"v_pred": torch.empty(0), "ztsnr": torch.empty(0)} if self.zero_terminal_snr else None
        metadata = {"modelspec.prediction_type": "v"} if kind == "sd2" else None
        save_single_file(self.file, self.family, unet, vae, encoders, torch.float32, markers, metadata)

    def path(self, layout):
        return {"file": self.file, "folder": self.folder}[layout]

    def scheduler(self, kind=DDPMScheduler, **options):
        return kind(
            beta_start=0.00085,
            beta_end=0.012,
            beta_schedule="scaled_linear",
            prediction_type="v_prediction" if self.predicts_v else "epsilon",
            rescale_betas_zero_snr=self.zero_terminal_snr,
            **options,
        )

    def pipeline(self):
        """A copy to change freely."""
        return copy_of(self._pipeline)
