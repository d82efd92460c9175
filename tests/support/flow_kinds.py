"""What differs between the small random flow-matching models: sizes, names, and their pipelines' habits."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import diffusers
import torch
from diffusers.models.transformers import transformer_cosmos

from tests.support.tiny_text_encoders import qwen_tokenizer, t5_tokenizer

TEXT_WIDTH = 32
HEADS = {"num_attention_heads": 2, "attention_head_dim": 128}
DYNAMIC = {"use_dynamic_shifting": True}

# Cosmos resizes its mask of zeros with torchvision, which is not installed.
transformer_cosmos.transforms = SimpleNamespace(
    InterpolationMode=SimpleNamespace(NEAREST="nearest"),
    functional=SimpleNamespace(resize=lambda mask, size, **_: torch.nn.functional.interpolate(mask, size)),
)


class TextProcessor:
    """The half of Qwen3-VL's processor that needs no torchvision."""

    def __init__(self):
        self.tokenizer = qwen_tokenizer()

    def __call__(self, text, **options):
        return self.tokenizer(text, **options)

    def apply_chat_template(self, messages, tokenize, **options):
        result = self.tokenizer.apply_chat_template(messages, tokenize=tokenize, **options)
        return [result] if tokenize else result


def as_tokens(latents, patch):
    return torch.nn.functional.pixel_unshuffle(latents, patch).flatten(2).transpose(1, 2)


def as_latents(tokens, like, patch):
    rows = tokens.transpose(1, 2).unflatten(2, (like.shape[2] // patch, -1))
    return torch.nn.functional.pixel_shuffle(rows, patch)


@dataclass
class Kind:
    """`names` are patterns from diffusers' names to native ones. Tensors that get one name are joined."""

    family: str
    transformer: str
    sizes: dict
    names: dict
    vae: str
    files: tuple
    scheduler: dict
    text_blocks: int
    vision: bool = False
    patch: int = 1
    index: dict = field(default_factory=dict)

    def networks(self):
        return {"transformer": getattr(diffusers, self.transformer)(**self.sizes)}

    def tokenizers(self):
        return {"tokenizer": qwen_tokenizer()}

    def noise(self, latents):
        """As the pipeline takes it."""
        return latents

    def latents(self, output, like):
        """From what the transformer and the scheduler give."""
        return as_latents(output, like, self.patch)

    def velocity(self, output, like):
        return self.latents(output, like)

    def states(self, arguments):
        return arguments["encoder_hidden_states"][0]


class Klein(Kind):
    def assemble(self, parts):
        return diffusers.Flux2KleinPipeline(**parts, **self.index)

    def call(self, pipeline, negative, guidance, **options):
        embeds = pipeline.encode_prompt(negative)[0]
        return pipeline(negative_prompt_embeds=embeds, guidance_scale=guidance, **options).images

    def latents(self, output, like):
        # Those of references follow.
        return super().latents(output[:, : like[0, 0].numel()], like)


class ZImage(Kind):
    def assemble(self, parts):
        return diffusers.ZImagePipeline(**parts)

    def call(self, pipeline, negative, guidance, **options):
        return pipeline(negative_prompt=negative, guidance_scale=guidance - 1, **options).images

    def latents(self, output, like):
        return output

    def velocity(self, output, like):
        return -torch.stack(output)[:, :, 0]

    def states(self, arguments):
        return arguments["cap_feats"][0]


class Krea2(Kind):
    def assemble(self, parts):
        return diffusers.Krea2Pipeline(**parts | {"text_encoder": parts["text_encoder"].model}, **self.index)

    def call(self, pipeline, negative, guidance, **options):
        return pipeline(negative_prompt=negative, guidance_scale=guidance - 1, **options).images

    def noise(self, latents):
        return as_tokens(latents, self.patch)

    def states(self, arguments):
        return arguments["encoder_hidden_states"][0][arguments["encoder_attention_mask"][0]]


class QwenImage(Kind):
    def tokenizers(self):
        return {"processor": qwen_tokenizer()}

    def assemble(self, parts):
        return diffusers.QwenImage21Pipeline(**parts | {"processor": TextProcessor()}, **self.index)

    def call(self, pipeline, negative, guidance, **options):
        negative = negative if guidance > 1 else None
        return pipeline(
            negative_prompt=negative, true_cfg_scale=guidance, use_kv_cache=False, **options
        ).images

    def noise(self, latents):
        return as_tokens(latents, self.patch)

    def latents(self, output, like):
        # The text's come first.
        return super().latents(output[:, -like[0, 0].numel() :], like)


class Modular(Kind):
    def call(self, pipeline, negative, guidance, **options):
        if "guider" in pipeline.component_names:
            pipeline.update_components(guider=diffusers.ClassifierFreeGuidance(guidance_scale=guidance))
            options["negative_prompt"] = negative
        return pipeline(**options, output="images")


class Anima(Modular):
    def networks(self):
        widths = dict.fromkeys(("target_dim", "model_dim"), 2 * TEXT_WIDTH)
        conditioner = diffusers.AnimaTextConditioner(
            TEXT_WIDTH, **widths, num_layers=2, num_attention_heads=2
        )
        return super().networks() | {"text_conditioner": conditioner}

    def tokenizers(self):
        return super().tokenizers() | {"t5_tokenizer": t5_tokenizer()}

    def assemble(self, parts):
        pipeline = diffusers.AnimaAutoBlocks().init_pipeline()
        pipeline.update_components(**parts | {"text_encoder": parts["text_encoder"].model})
        return pipeline

    def noise(self, latents):
        return latents[:, :, None]

    def latents(self, output, like):
        return output[:, :, 0]


class Flux3(Modular):
    def assemble(self, parts):
        distilled = self.sizes.get("flow_map")
        blocks = diffusers.Flux3DistilledAutoBlocks() if distilled else diffusers.Flux3AutoBlocks()
        blocks.sub_blocks.pop("prompt_upsampler")
        pipeline = blocks.init_pipeline()
        parts = dict(parts)
        del parts["tokenizer"]
        pipeline.update_components(**parts)
        pipeline.tokenizer = TextProcessor()
        return pipeline


FLUX_NAMES = {
    r"^single_transformer_blocks": "single_blocks",
    r"attn\.norm_q\.weight": "norm.query_norm.scale",
    r"attn\.norm_k\.weight": "norm.key_norm.scale",
    r"^context_embedder": "txt_in",
    r"^(time_guidance_embed\.)?timestep_embedder": "time_in",
    r"time_in\.linear_1": "time_in.in_layer",
    r"time_in\.linear_2": "time_in.out_layer",
    r"(modulation.*)\.linear": r"\1.lin",
}
KLEIN = Klein(
    "klein_4b",
    "Flux2Transformer2DModel",
    HEADS
    | {
        "num_layers": 2,
        "num_single_layers": 2,
        "joint_attention_dim": 3 * TEXT_WIDTH,
        "guidance_embeds": False,
    },
    {
        r"^transformer_blocks(\.\d+)\.attn\.(to_|norm_[qk])": r"double_blocks\1.img_attn.\2",
        r"^transformer_blocks(\.\d+)\.attn\.": r"double_blocks\1.txt_attn.",
        r"img_attn\.to_add_out": "txt_attn.proj",
        r"_attn\.(to_[qkv]|add_[qkv]_proj)\.": "_attn.qkv.",
        r"_attn\.to_out\.0": "_attn.proj",
        r"_attn\.norm_(added_)?q\.weight": "_attn.norm.query_norm.scale",
        r"_attn\.norm_(added_)?k\.weight": "_attn.norm.key_norm.scale",
        r"^transformer_blocks(\.\d+)\.ff\.": r"double_blocks\1.img_mlp.",
        r"^transformer_blocks(\.\d+)\.ff_context\.": r"double_blocks\1.txt_mlp.",
        r"mlp\.linear_in": "mlp.0",
        r"mlp\.linear_out": "mlp.2",
        r"attn\.to_qkv_mlp_proj": "linear1",
        r"attn\.to_out": "linear2",
        **FLUX_NAMES,
        r"^x_embedder": "img_in",
        r"^norm_out\.linear": "final_layer.adaLN_modulation.1",
        r"^proj_out": "final_layer.linear",
    },
    "kl_patched",
    ("flux-2-klein-base-4b", "qwen_3_4b", "flux2-vae"),
    DYNAMIC,
    text_blocks=28,
)
Z_IMAGE = ZImage(
    "z_image",
    "ZImageTransformer2DModel",
    {
        "dim": 384,
        "n_layers": 2,
        "n_refiner_layers": 1,
        "n_heads": 3,
        "n_kv_heads": 3,
        "cap_feat_dim": TEXT_WIDTH,
    },
    {
        r"^all_(\w+)\.2-1": r"\1",
        r"\.to_[qkv]\.": ".qkv.",
        r"\.to_out\.0": ".out",
        r"\.norm_([qk])": r".\1_norm",
    },
    "kl_shifted",
    ("z_image_bf16", "qwen_3_4b", "ae"),
    {"shift": 3},
    text_blocks=4,
    patch=2,
)
KREA2 = Krea2(
    "krea2",
    "Krea2Transformer2DModel",
    {"num_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 512}
    | {"text_hidden_dim": TEXT_WIDTH, "text_intermediate_size": 64}
    | {"text_num_attention_heads": 2, "text_num_key_value_heads": 2},
    {
        r"^transformer_blocks": "blocks",
        r"^text_fusion": "txtfusion",
        r"\.to_([qkv])\.": r".w\1.",
        r"\.to_out\.0": ".wo",
        r"\.to_gate": ".gate",
        r"\.norm_([qk])\.weight": r".qknorm.\1norm.scale",
        r"\.ff\.": ".mlp.",
        r"\.norm1\.weight": ".prenorm.scale",
        r"\.norm2\.weight": ".postnorm.scale",
        r"^final_layer\.scale_shift_table": "last.modulation.lin",
        r"scale_shift_table": "mod.lin",
        r"^final_layer": "last",
        r"^last\.norm\.weight": "last.norm.scale",
        r"^img_in": "first",
        r"^time_embed\.linear_1": "tmlp.0",
        r"^time_embed\.linear_2": "tmlp.2",
        r"^time_mod_proj": "tproj.1",
        r"^txt_in\.norm\.weight": "txtmlp.0.scale",
        r"^txt_in\.linear_1": "txtmlp.1",
        r"^txt_in\.linear_2": "txtmlp.3",
    },
    "wan",
    ("krea2_raw_bf16", "qwen3vl_4b_bf16", "qwen_image_vae"),
    DYNAMIC | {"max_image_seq_len": 6400},
    text_blocks=36,
    vision=True,
    patch=2,
)
ANIMA = Anima(
    "anima",
    "CosmosTransformer3DModel",
    HEADS
    | {"num_layers": 2, "text_embed_dim": 2 * TEXT_WIDTH, "adaln_lora_dim": 64}
    | {"rope_scale": (1, 4, 4), "extra_pos_embed_type": None},
    {
        r"^text_conditioner": "llm_adapter",
        r"^transformer_blocks": "blocks",
        r"\.attn1\.": ".self_attn.",
        r"\.attn2\.": ".cross_attn.",
        r"\.to_([qkv])\.": r".\1_proj.",
        r"\.to_out\.0": ".output_proj",
        r"\.norm_([qk])\.": r".\1_norm.",
        r"\.ff\.net\.0\.proj": ".mlp.layer1",
        r"\.ff\.net\.2": ".mlp.layer2",
        r"\.norm1\.linear_": ".adaln_modulation_self_attn.",
        r"\.norm2\.linear_": ".adaln_modulation_cross_attn.",
        r"\.norm3\.linear_": ".adaln_modulation_mlp.",
        r"^norm_out\.linear_": "final_layer.adaln_modulation.",
        r"^proj_out": "final_layer.linear",
        r"^time_embed\.t_embedder": "t_embedder.1",
        r"^time_embed\.norm": "t_embedding_norm",
        r"^patch_embed\.proj": "x_embedder.proj.1",
        r"^": "net.",
    },
    "wan",
    ("anima-base-v1.0", "qwen_3_06b_base", "qwen_image_vae"),
    {"shift": 3},
    text_blocks=3,
    patch=2,
)
QWEN_IMAGE = QwenImage(
    "qwen_image",
    "QwenImage21Transformer2DModel",
    HEADS | {"num_layers": 2, "context_in_dim": TEXT_WIDTH},
    {r"img_mlp\.(gate_layer|proj)": "img_mlp.gate_up"},
    "wan_rgba",
    ("qwen_image_2.1_bf16", "qwen3vl_8b_bf16", "qwen_image_2.1_vae_bf16"),
    DYNAMIC | {"max_image_seq_len": 8192, "max_shift": 0.9, "shift_terminal": 0.02},
    text_blocks=3,
    vision=True,
)
FLUX3 = Flux3(
    "flux3",
    "Flux3Transformer2DModel",
    HEADS | {"num_layers": 1, "num_single_layers": 2, "joint_attention_dim": 8 * TEXT_WIDTH},
    {
        r"^target_timestep_embedder": "ref_time_in",
        **FLUX_NAMES,
        r"^mode_blocks": "content_mode_blocks",
        r"attn\.to_([qkv])\.": r"\1_proj.",
        r"attn\.to_out\.0": "attn_out",
        r"ff\.linear_(in|out)": r"mlp_\1",
        r"^x_embedders": "emb_in",
        r"^norm_out\.linear": "final_layer.image.adaLN_modulation.1",
        r"^proj_out": "final_layer.image.linear",
    },
    "kl_patched",
    ("flux3-image-klein-base-bf16", "qwen3vl_4b_bf16", "flux2-vae"),
    {"shift": 6.93},
    text_blocks=33,
    vision=True,
)


def distilled(kind, **changes):
    return type(kind)(**vars(kind) | changes)


TURBO_SIGMAS = [1, 0.978453, 0.95418, 0.926626, 0.89508, 0.845148, 0.704534, 0.414568]
BASE_KINDS = {
    "klein": KLEIN,
    "z_image": Z_IMAGE,
    "krea2": KREA2,
    "anima": ANIMA,
    "qwen_image": QWEN_IMAGE,
    "flux3": FLUX3,
}
DISTILLED_KINDS = {
    "klein-distilled": distilled(KLEIN, index={"is_distilled": True}),
    "krea2-distilled": distilled(KREA2, index={"is_distilled": True}),
    "qwen_image-distilled": distilled(QWEN_IMAGE, index={"sample_sigmas": TURBO_SIGMAS}, scheduler={}),
    "flux3-distilled": distilled(FLUX3, sizes=FLUX3.sizes | {"flow_map": True}),
}
KINDS = BASE_KINDS | DISTILLED_KINDS
