"""What diffusers, transformers and PEFT compute."""

import torch
from diffusers.training_utils import cast_training_params
from peft import LoraConfig
from peft.utils import get_peft_model_state_dict

UNET_TARGETS = (
    r".*\.(to_[qkv]|to_out\.0|proj_in|proj_out|net\.0\.proj|net\.2|conv[12]?|conv_shortcut|time_emb_proj)"
)
TEXT_TARGETS = r".*\.([qkv]_proj|out_proj|fc[12])"
PROMPTS = ["a photo of sks dog", "1girl, long_hair 2024, it's a café"]


def trained_parts(pipeline):
    names = ("unet", "text_encoder", "text_encoder_2")
    return {name: getattr(pipeline, name) for name in names if hasattr(pipeline, name)}


def add_lora(pipeline, folder, seed=1):
    """Adapts every kind of layer, with non-zero up matrices. Returns the saved file.

    The rank is high because a small tensor's rounding error is too random to compare with another's.
    """
    torch.manual_seed(seed)
    saved = {}
    for name, part in trained_parts(pipeline).items():
        config = LoraConfig(
            r=32, lora_alpha=48, target_modules=UNET_TARGETS if name == "unet" else TEXT_TARGETS
        )
        part.add_adapter(config)
        added = {key: parameter for key, parameter in part.named_parameters() if "lora_" in key}
        for key, parameter in added.items():
            if "lora_B" in key:
                torch.nn.init.normal_(parameter, std=0.03)
        saved[f"{name}_lora_layers"] = get_peft_model_state_dict(part, added)
        saved[f"{name}_lora_adapter_metadata"] = config.to_dict()
    pipeline.save_lora_weights(folder, **saved)
    return folder / "pytorch_lora_weights.safetensors"


def our_name(part, key):
    """transformers leaves text_model out of the names of an encoder that has no projection."""
    return f"{part}.text_model.{key}" if part == "text_encoder" else f"{part}.{key}"


def lora_parameters(pipeline):
    """Under Halftune's names."""
    return {
        our_name(name, key)
        .replace("lora_A.default.weight", "down")
        .replace("lora_B.default.weight", "up"): parameter
        for name, part in trained_parts(pipeline).items()
        for key, parameter in part.named_parameters()
        if "lora_" in key
    }


def to_mixed_precision(pipeline, dtype):
    """As diffusers' training scripts do it: a half-precision base and fp32 adapters."""
    adapters = {name: parameter.detach().clone() for name, parameter in lora_parameters(pipeline).items()}
    for part in trained_parts(pipeline).values():
        part.to(dtype)
        cast_training_params(part)
    for name, parameter in lora_parameters(pipeline).items():
        parameter.data.copy_(adapters[name])


def autocast(pipeline):
    dtype = pipeline.unet.conv_in.weight.dtype
    return torch.autocast("cpu", dtype, enabled=dtype != torch.float32)


def _pieces(tokenizer, prompt):
    ids = tokenizer(prompt, add_special_tokens=False, verbose=False).input_ids
    pieces = [[49406, *ids[start : start + 75], 49407] for start in range(0, max(len(ids), 1), 75)]
    return torch.tensor([piece + [tokenizer.pad_token_id] * (77 - len(piece)) for piece in pieces])


def encode(pipeline, prompts):
    """The pipelines' own encoding, except that a long prompt goes through in pieces instead of being cut."""

    def encode_one(prompt):
        first = pipeline.text_encoder(_pieces(pipeline.tokenizer, prompt), output_hidden_states=True)
        if not hasattr(pipeline, "text_encoder_2"):
            return {"context": first.last_hidden_state.flatten(0, 1)}
        second = pipeline.text_encoder_2(_pieces(pipeline.tokenizer_2, prompt), output_hidden_states=True)
        states = torch.cat([first.hidden_states[-2], second.hidden_states[-2]], -1)
        return {"context": states.flatten(0, 1), "pooled": second.text_embeds[0]}

    encoded = [encode_one(prompt) for prompt in prompts]
    return {name: torch.stack([one[name] for one in encoded]) for name in encoded[0]}


def predict(pipeline, latents, timesteps, text, size_ids):
    added = {"text_embeds": text["pooled"], "time_ids": size_ids} if "pooled" in text else None
    latents = latents.to(pipeline.unet.conv_in.weight.dtype)
    return pipeline.unet(latents, timesteps, text["context"], added_cond_kwargs=added).sample.float()


def example_inputs(batch=2, seed=2):
    """Latents of 10 by 13 are halved to odd sizes on the way down."""
    generator = torch.Generator().manual_seed(seed)
    return {
        "pixels": torch.rand(batch, 3, 40, 56, generator=generator) * 2 - 1,
        "latents": torch.randn(batch, 4, 10, 13, generator=generator),
        "target": torch.randn(batch, 4, 10, 13, generator=generator),
        "timesteps": torch.tensor([999.0, 250.0][:batch]),
        "size_ids": torch.tensor([[1350.0, 2000, 0, 17, 80, 104], [80, 104, 3, 0, 80, 104]][:batch]),
    }


def forward_and_backward(pipeline, inputs, prompts, loss_scale=None):
    vae, scale = pipeline.vae, pipeline.vae.config.scaling_factor
    with torch.no_grad():
        moments = vae.encode(inputs["pixels"].to(vae.dtype)).latent_dist
        outputs = {
            "mean": moments.mean.float() * scale,
            "variance": moments.logvar.float().exp() * scale**2,
            "decoded": vae.decode((inputs["latents"] / scale).to(vae.dtype)).sample,
        }
    with autocast(pipeline):
        text = encode(pipeline, prompts)
        prediction = predict(pipeline, inputs["latents"], inputs["timesteps"], text, inputs["size_ids"])
    outputs |= {**text, "prediction": prediction}
    if loss_scale:
        (torch.nn.functional.mse_loss(prediction, inputs["target"]) * loss_scale).backward()
        for name, parameter in lora_parameters(pipeline).items():
            if parameter.grad is not None:
                outputs[name] = parameter.grad / loss_scale
    return {name: tensor.detach() for name, tensor in outputs.items()}
