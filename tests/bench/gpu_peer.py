"""The libraries' side of the GPU benchmark: DEVICE. On a CPU its models are small, and nothing is replayed.

It answers each line of JSON on its input with one of figures. The step is what the fastest trainers take:
bf16, fp32 adapters of rank 16, clipping, fused AdamW and compiled blocks, on inputs that are on the GPU.
"""

import contextlib
import gc
import json
import sys
import time
import traceback

import torch
from torch.nn.functional import cross_entropy, mse_loss

HALF = torch.bfloat16
CAPTION_TOKENS = 19


class Peer:
    """A model, the names of its adapted layers and the classes of its blocks, and its loss."""

    def __init__(self, device, size):
        self.device, self.size, self.small = device, size, device == "cpu"

    def normal(self, *shape):
        return torch.randn(*shape, device=self.device, dtype=HALF)

    def number(self, value):
        return torch.full((1,), value, device=self.device)


class UNet(Peer):
    targets = r".*\.(to_[qkv]|to_out\.0)"
    blocks = ("BasicTransformerBlock",)

    def build(self, family):
        from diffusers import UNet2DConditionModel

        from tests.bench.peer import UNETS

        sizes = dict(UNETS[family])
        if self.small:
            levels = len(sizes.get("block_out_channels", range(4)))
            sizes |= {"block_out_channels": (40,) * levels, "norm_num_groups": 8, "layers_per_block": 1}
            sizes |= {"attention_head_dim": 5, "transformer_layers_per_block": 1}
        return UNet2DConditionModel(**sizes)

    def loss_of(self, model):
        noisy, noise = self.normal(2, 1, 4, self.size // 8, self.size // 8)
        text, timestep = self.normal(1, 77, model.config.cross_attention_dim), self.number(500.0)
        added = {"text_embeds": self.normal(1, 1280), "time_ids": self.normal(1, 6)}
        return lambda: mse_loss(
            model(noisy, timestep, text, added_cond_kwargs=added).sample.float(), noise.float()
        )


class Klein(Peer):
    targets = r".*transformer_blocks\.\d+\.attn\.(to_[qkv]|add_._proj|to_add_out|to_qkv_mlp_proj|to_out\.0)"
    targets += r"|single_transformer_blocks\.\d+\.attn\.to_out"
    blocks = ("Flux2TransformerBlock", "Flux2SingleTransformerBlock")

    def build(self, _):
        from diffusers import Flux2Transformer2DModel

        double, single, heads, text_width = (1, 1, 1, 32) if self.small else (5, 20, 24, 7680)
        return Flux2Transformer2DModel(
            num_layers=double,
            num_single_layers=single,
            num_attention_heads=heads,
            joint_attention_dim=text_width,
            guidance_embeds=False,
        )

    def loss_of(self, model):
        noisy, noise = self.normal(2, 1, (self.size // 16) ** 2, model.config.in_channels)
        tokens = 16 if self.small else 512
        text, sigma = self.normal(1, tokens, model.config.joint_attention_dim), self.number(0.5)
        ids = {"img_ids": self.normal(noisy.shape[1], 4).float(), "txt_ids": self.normal(tokens, 4).float()}
        return lambda: mse_loss(model(noisy, text, sigma, **ids).sample.float(), noise.float())


class ZImage(Peer):
    targets = r"layers\.\d+\.attention\.(to_[qkv]|to_out\.0)"
    blocks = ("ZImageTransformerBlock",)

    def build(self, _):
        from diffusers import ZImageTransformer2DModel

        small = {"dim": 384, "n_layers": 1, "n_refiner_layers": 1, "n_heads": 3, "n_kv_heads": 3}
        model = ZImageTransformer2DModel(**small if self.small else {})
        for token in (model.x_pad_token, model.cap_pad_token):
            torch.nn.init.normal_(token)
        return model

    def loss_of(self, model):
        noisy, noise = self.normal(2, model.config.in_channels, 1, self.size // 8, self.size // 8)
        text, sigma = self.normal(CAPTION_TOKENS, model.config.cap_feat_dim), self.number(0.5)
        return lambda: mse_loss(model([noisy], sigma, [text]).sample[0].float(), noise.float())


class Llama(Peer):
    targets = r".*_proj"
    blocks = ("LlamaDecoderLayer",)

    def build(self, parameters):
        from transformers import LlamaConfig, LlamaForCausalLM

        width, hidden, depth = {"1B": (2048, 8192, 16), "8B": (4096, 14336, 32)}[parameters]
        config = LlamaConfig(
            vocab_size=1000 if self.small else 128256,
            hidden_size=width // 32 if self.small else width,
            intermediate_size=hidden // 32 if self.small else hidden,
            num_hidden_layers=1 if self.small else depth,
            num_attention_heads=32,
            num_key_value_heads=8,
            tie_word_embeddings=parameters == "1B",
            attn_implementation="sdpa",
        )
        return LlamaForCausalLM(config)

    def loss_of(self, model):
        decoder = model.model
        ids = torch.randint(model.config.vocab_size, (1, self.size), device=self.device)
        places = torch.arange(self.size, device=self.device)[None]

        # While it is captured, the model's own forward pass makes a mask, which rules out flash attention.
        def loss():
            hidden = decoder.embed_tokens(ids)
            angles = decoder.rotary_emb(hidden, places)
            for block in decoder.layers:
                hidden = block(hidden, position_embeddings=angles)
            return cross_entropy(model.lm_head(decoder.norm(hidden))[0].float(), ids[0].roll(-1))

        return loss


PEERS = {"unet": UNet, "klein": Klein, "z-image": ZImage, "llama": Llama}


def adapted_model(peer, variant):
    """With its trainable tensors."""
    from peft import LoraConfig, inject_adapter_in_model

    torch.set_default_dtype(HALF)
    with torch.device(peer.device):
        model = peer.build(variant).requires_grad_(False).train()
    torch.set_default_dtype(torch.float32)
    inject_adapter_in_model(LoraConfig(r=16, lora_alpha=16, target_modules=peer.targets), model)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    for parameter in parameters:
        parameter.data = parameter.data.float()
    return model, parameters


def measure(device, kind, variant, size, replayed, steps):
    on_gpu = device == "cuda"
    # What an earlier model has left.
    before = torch.cuda.memory_reserved() if on_gpu else 0
    peer = PEERS[kind](device, size)
    model, parameters = adapted_model(peer, variant)
    blocks = [module for module in model.modules() if type(module).__name__ in peer.blocks]
    assert blocks
    for block in blocks if on_gpu else blocks[-1:]:
        block.compile(dynamic=False, backend="inductor" if on_gpu else "eager")
    optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True, capturable=replayed and on_gpu)
    compute_loss, last_loss = peer.loss_of(model), peer.number(0.0)

    def step():
        with torch.autocast(device, HALF, cache_enabled=False):
            loss = compute_loss()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimizer.step()
        optimizer.zero_grad()
        last_loss.copy_(loss.detach())

    for _ in range(3 if on_gpu else 1):
        step()
    if on_gpu:
        # Compiling's memory does not count.
        release_memory()
        torch.cuda.reset_peak_memory_stats()
    if on_gpu and replayed:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            step()
        step = graph.replay

    def seconds_of(count):
        start = time.perf_counter()
        for _ in range(count):
            step()
        # The one wait for the GPU.
        if not last_loss.isfinite().item():
            raise RuntimeError("its loss is not finite")
        return (time.perf_counter() - start) / count

    seconds_of(1)
    return {
        "seconds": seconds_of(steps),
        "peak": torch.cuda.max_memory_reserved() - before if on_gpu else 0,
        "trained": sum(parameter.numel() for parameter in parameters),
    }


def release_memory():
    gc.collect()
    torch.cuda.empty_cache()


def serve(device):
    """Ends at a failure, since CUDA's errors may last as long as the process."""
    torch._dynamo.config.recompile_limit = 64
    if device == "cuda":
        torch.cuda.set_stream(torch.cuda.Stream())
    for line in sys.stdin:
        try:
            with contextlib.redirect_stdout(sys.stderr):
                answer = measure(device, **json.loads(line))
        except torch.OutOfMemoryError:
            answer = {"skipped": "it does not fit this GPU"}
        except ModuleNotFoundError as error:
            answer = {"skipped": f"{error.name} is not installed"}
        except Exception as error:
            traceback.print_exc()
            answer = {"failed": repr(error)[:200]}
        if "seconds" in answer:
            torch.compiler.reset()
            release_memory()
        print(json.dumps(answer), flush=True)
        if "seconds" not in answer:
            return


if __name__ == "__main__":
    serve(*sys.argv[1:])
