#include "nn/ops/attention.h"

#include <torch/csrc/autograd/function.h>

#include "adapters/adapter.h"
#include "base/seeds.h"
#include "nn/fast_path.h"
#include "nn/noise.h"
#include "parts/decoder.h"
#include "tests/simulated/fixture.h"

namespace halftune {
namespace {

class Attending : public SimulatedGpu {
 protected:
  void start(const char* broken = "") {
    ::setenv("SIMULATED_GPU_BROKEN", broken, 1);
    warnings.clear();
    fast.reset();
    fast.emplace(gpu, true, [&](const std::string& warning) { warnings.push_back(warning); });
  }
  void TearDown() override { ::unsetenv("SIMULATED_GPU_BROKEN"); }

  // Of the output and the input's gradient, against fp32 on the CPU.
  double error_of(const at::Tensor& values,
                  const std::function<at::Tensor(const at::Tensor&)>& attend) const {
    const auto results = [&](const at::Tensor& input) {
      const at::Tensor output = attend(input.requires_grad_());
      output.backward(uploaded(normal_noise(output.sizes(), 2).to(output.scalar_type()), output.device()));
      return at::cat({output.detach().flatten(), input.grad().flatten()}).cpu().to(at::kFloat);
    };
    return relative_difference(results(uploaded(values, gpu)), results(values.to(at::kFloat, false, true)));
  }

  std::string kernel_of(std::int64_t tokens) const {
    const at::Tensor input = on_gpu({1, tokens, 8}, at::kHalf).requires_grad_();
    auto node = attention_product(input, input, input, 1).grad_fn();
    while (node->name().find("Attention") == std::string::npos) node = node->next_edge(0).function;
    return node->name();
  }

  std::vector<std::string> warnings;
  std::optional<FastPath> fast;
};

TEST_F(Attending, TextsWithTheirStartsOnTheDeviceAgreeWithTheCpu) {
  for (const auto& [broken, dtype] : {std::pair("", at::kHalf), {"flash", at::kHalf}, {"", at::kFloat}}) {
    start(broken);
    for (const std::int64_t window : {0, 5}) {
      const auto attend = [&](const at::Tensor& input) {
        const auto heads = input.split_with_sizes({6, 2, 2}, 1);
        AttentionReach reach{{1, 50, 9, 7}, window};
        if (!input.is_cpu()) reach = {{60}, window, uploaded(text_starts({1, 50, 0, 9, 7, 0, 0}), gpu)};
        at::Tensor output;
        const bool waited = waits([&] { output = causal_attention(heads[0], heads[1], heads[2], reach); });
        EXPECT_FALSE(waited);
        return output;
      };
      EXPECT_LT(error_of(normal_noise({67, 10, 20}, 1).to(dtype), attend), dtype == at::kHalf ? 1e-3 : 1e-5);
    }
    EXPECT_THAT(warnings, testing::IsEmpty());
  }
}

TEST_F(Attending, TheFastestKernelThatIsRightIsChosen) {
  for (const auto& [broken, kernel, warns] : {std::tuple("", "Cudnn", false),
                                              {"cudnn speed", "Flash", false},
                                              {"attention speed", "Efficient", false},
                                              {"cudnn", "Flash", true},
                                              {"cudnn gradients", "Flash", true},
                                              {"flash", "Efficient", false}}) {
    start(broken);
    EXPECT_THAT(kernel_of(512), testing::HasSubstr(kernel)) << broken;
    EXPECT_EQ(warnings.size(), warns ? 1 : 0) << broken;
    const auto attend = [](const at::Tensor& input) {
      const auto parts = input.split_with_sizes({32, 16, 16}, 2);
      return attention_product(parts[0], parts[1].slice(1, 0, 77), parts[2].slice(1, 0, 77), 4);
    };
    EXPECT_LT(error_of(normal_noise({2, 515, 64}, 1).to(at::kHalf), attend), 1e-3) << broken;
  }
}

TEST_F(Attending, CudnnGivesWayAtAShapeThatItRefuses) {
  start();
  EXPECT_THAT(kernel_of(512), testing::HasSubstr("Cudnn"));
  ::setenv("SIMULATED_GPU_BROKEN", "cudnn", 1);
  EXPECT_THAT(kernel_of(513), testing::HasSubstr("Flash"));
  EXPECT_EQ(warnings.size(), 1);
}

TEST_F(Attending, CudnnIsKeptFromShapesThatKeepChanging) {
  start();
  for (std::int64_t tokens = 512; tokens < 512 + 70; ++tokens)
    EXPECT_THAT(kernel_of(tokens), testing::HasSubstr(tokens < 512 + 64 ? "Cudnn" : "Flash"));
  const at::Tensor input = on_gpu({1, 513, 8}, at::kHalf);
  // A shape is checked at its first use.
  attention_product(input, input, input, 1);
  EXPECT_FALSE(waits([&] { attention_product(input, input, input, 1); }));
  EXPECT_THAT(kernel_of(513), testing::HasSubstr("Cudnn"));
  fast.reset();
  EXPECT_THAT(kernel_of(513), testing::Not(testing::HasSubstr("Cudnn")));
}

TEST_F(Attending, OneTokenOverACacheAgreesWithTheCpu) {
  start();
  for (const auto& [width, length, window] :
       {std::tuple(256, 70, 0), {128, 1, 0}, {100, 133, 50}, {6, 1100, 0}, {64, 33, 1}}) {
    const auto heads = normal_noise({1, 10, width}, 1).split_with_sizes({6, 2, 2}, 1);
    PastTokens wanted{normal_noise({length + 3, 2, width}, 2) * 3, normal_noise({length + 3, 2, width}, 3)};
    wanted.keys.slice(0, length - 1).fill_(NAN);
    PastTokens past{uploaded(wanted.keys, gpu), uploaded(wanted.values, gpu)};
    const at::Tensor output =
        cached_attention(uploaded(heads[0], gpu), uploaded(heads[1], gpu), uploaded(heads[2], gpu), past,
                         {.index = uploaded(at::full({1}, length - 1, at::kInt), gpu)}, window);
    EXPECT_LT(
        relative_difference(output, cached_attention(heads[0], heads[1], heads[2], wanted, {length}, window)),
        1e-5);
    EXPECT_TRUE(past.keys.cpu().allclose(wanted.keys, 0, 0, /*equal_nan=*/true));
    EXPECT_TRUE(past.values.cpu().equal(wanted.values));
  }
}

class Generating : public Attending {
 protected:
  std::unique_ptr<LanguageModel> model_on(at::Device device, const BlockSet& offloaded = {}) const {
    const auto plan = PrecisionPlan::uniform({"model", "lm_head"}, Precision::fp32, "");
    return load_decoder(config, [&](const std::string& component) -> Weights {
      const auto fetch = [](const std::string& name, const Shape& shape, at::TensorOptions options) {
        return fetch_random(1)(name, shape, options.device(at::kCPU)).to(options.device());
      };
      return {component, fetch, plan, device, offloaded};
    });
  }

  static Adapter adapter_on(at::Device device) {
    Adapter adapter(device);
    for (const char* path : {"model.layers.0.self_attn.q_proj", "model.layers.1.self_attn.o_proj"})
      adapter.add(path, lora_kind(), {{32, 32}, 4, 4, seeded_generator(1)});
    for (const auto& [name, tensor] : adapter.tensors())
      tensor.detach().copy_(normal_noise(tensor.sizes(), 2));
    return adapter;
  }

  std::vector<std::int64_t> written(const LanguageModel& model, const Pass& pass, double top_p = 0.9) const {
    std::vector<std::int64_t> ids;
    generate(model, pass, {1, 2, 3}, {12, 0.8, top_p, 7, config.vocabulary}, [&](std::int64_t id) {
      ids.push_back(id);
      return true;
    });
    return ids;
  }

  LanguageConfig config{
      300, 32, {{AttentionConfig{4, 2, 8}, 48}, {AttentionConfig{4, 2, 8, /*window=*/5}, 48}}};
};

TEST_F(Generating, AReplayedStepWritesTheCpusTokensAndGivesItsMemoryBack) {
  const auto on_cpu = model_on(at::kCPU);
  const Adapter cpu_adapter = adapter_on(at::kCPU);
  const auto plain = written(*on_cpu, {});
  const auto adapted = written(*on_cpu, {.adapter = &cpu_adapter}, 1);
  EXPECT_NE(written(*on_cpu, {}, 1), adapted);
  const auto model = model_on(gpu);
  const Adapter adapter = adapter_on(gpu);
  for (const std::string broken : {"", "capture", "attend_to_cache"}) {
    start(broken.c_str());
    const std::int64_t before = live();
    EXPECT_EQ(written(*model, {}), plain) << broken;
    EXPECT_EQ(written(*model, {.adapter = &adapter}, 1), adapted) << broken;
    EXPECT_EQ(live(), before);
    release_spare_memory(gpu);
    EXPECT_EQ(memory_use(gpu).reserved, before);
    // Only a step that is captured can meet a broken capture.
    EXPECT_EQ(warnings.empty(), broken.empty()) << broken;
  }
  start();
  EXPECT_EQ(written(*model_on(gpu, BlockSet::all()), {.adapter = &adapter}, 1), adapted);
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST_F(Generating, ACacheThatGrowsIsCapturedAgain) {
  start();
  const at::NoGradGuard no_grad;
  const at::Tensor ids = at::arange(14);
  const auto on_cpu = model_on(at::kCPU);
  const at::Tensor wanted = on_cpu->logits(on_cpu->states({ids, {14}}, {}), {});
  const auto model = model_on(gpu);
  KeyValueCache cache{.most_tokens = 7};
  while (cache.length < 14) {
    if (cache.length == 7) cache.most_tokens = 14;
    const at::Tensor logits = model->next_logits(ids.narrow(0, cache.length, 1), cache, {});
    EXPECT_LT(relative_difference(logits, wanted[cache.length - 1]), 1e-5) << cache.length;
  }
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST_F(Generating, OneTokensProductsAgreeWithFp64) {
  start();
  for (const at::ScalarType half : {at::kHalf, at::kBFloat16}) {
    std::vector<Factors> terms;
    const at::Tensor bias = on_gpu({37});
    const at::Tensor wanted = bias.cpu().to(at::kDouble).unsqueeze(0);
    for (const auto& [inputs, outputs, first] :
         {std::tuple(8200, 37, 0), {8, 1, 36}, {48, 20, 5}, {16, 37, 0}}) {
      const Factors& term = terms.emplace_back(
          Factors{on_gpu({1, inputs}, half), on_gpu({outputs, inputs}, half).t(), 0.3, first});
      wanted.narrow(1, first, outputs)
          .addmm_(term.left.cpu().to(at::kDouble), term.right.cpu().to(at::kDouble), 1, term.scale);
    }
    // A library would round the sum to the half type.
    EXPECT_LT(relative_difference(summed_products(terms, bias, at::kFloat).to(at::kDouble), wanted), 1e-6);
  }
}

// The CPU sorts only the tokens that can be drawn, and a GPU all of them.
TEST_F(Generating, EverySeedDrawsWhatAWholeSortWould) {
  const auto model = model_on(at::kCPU);
  KeyValueCache cache;
  const at::Tensor logits = model->next_logits(at::arange(1, 4), cache, {}).to(at::kDouble);
  const auto [ranked, ids] = logits.sort(/*stable=*/true, 0, /*descending=*/true);
  for (std::uint64_t seed = 0; seed < 60; ++seed) {
    const double temperature = std::array{0.05, 0.3, 2.0}[seed % 3];
    const double top_p = std::array{1.0, 0.9, 0.5, 1e-6}[seed % 4];
    const at::Tensor reached = (ranked / temperature).softmax(0).cumsum(0);
    const at::Tensor kept = reached[(reached < top_p).sum().clamp_max(config.vocabulary - 1)];
    const auto wanted = ids[(reached < kept * Random(seed).uniform()).sum()].item<std::int64_t>();
    generate(*model, {}, {1, 2, 3}, {1, temperature, top_p, seed, config.vocabulary}, [&](std::int64_t id) {
      EXPECT_EQ(id, wanted) << seed;
      return true;
    });
  }
}

}  // namespace
}  // namespace halftune
