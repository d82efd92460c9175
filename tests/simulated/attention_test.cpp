#include "nn/ops/attention.h"

#include <torch/csrc/autograd/function.h>

#include "adapters/adapter.h"
#include "base/seeds.h"
#include "nn/cpu/processor.h"
#include "nn/fast_path.h"
#include "nn/inference.h"
#include "nn/noise.h"
#include "nn/ops/token_product.h"
#include "nn/storage/quantised.h"
#include "parts/decoder.h"
#include "parts/generation.h"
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

TEST_F(Attending, OneTokenOverACacheAgreesWithAttentionOverTheWholeText) {
  start();
  for (const auto& [width, length, window] : {std::tuple(256, 70, 0),
                                              {128, 2, 0},
                                              {100, 133, 50},
                                              {6, 1100, 0},
                                              {64, 33, 1},
                                              {512, 40, 0},
                                              {300, 170, 70}}) {
    const auto text = normal_noise({length, 10, width}, 1).mul_(1.7).split_with_sizes({6, 2, 2}, 1);
    const at::Tensor wanted = causal_attention(text[0], text[1], text[2], {{length}, window}).slice(0, -1);
    for (const at::Device device : {at::Device(at::kCPU), gpu}) {
      PastTokens past;
      const auto attend = [&, window = window](std::int64_t first, std::int64_t end,
                                               const CachePlace& place) {
        const auto own = [&](std::size_t role) { return uploaded(text[role].slice(0, first, end), device); };
        at::Tensor output = cached_attention(own(0), own(1), own(2), past, place, window);
        // As a block does that shares these keys.
        EXPECT_TRUE(cached_attention(own(0), {}, {}, past, place, window).cpu().equal(output.cpu()));
        return output;
      };
      // In pieces for which a ring must grow, and then wrap.
      for (std::int64_t first = 0, count = 1; first < length - 1; count += 9) {
        const std::int64_t end = std::min<std::int64_t>(first + count, length - 1);
        attend(std::exchange(first, end), end, {end, end + 1});
      }
      EXPECT_EQ(past.keys.size(0) < length, window > 0) << width;
      CachePlace last{length, length};
      if (!device.is_cpu()) last.index = uploaded(at::full({1}, length - 1, at::kInt), gpu);
      EXPECT_LT(relative_difference(attend(length - 1, length, last), wanted), 1e-5) << width << device;
    }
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

TEST_F(Generating, OneTokensProductOnTheCpuAgreesWithFp64ForEveryFormOfWeight) {
  if (!kernels_run()) GTEST_SKIP() << "This CPU has no AVX2.";
  const Inference inference;
  const auto keep = [](const at::Tensor& bytes) { return plain_store(bytes, bytes.options()); };
  for (const std::int64_t width : {5, 75, 1216}) {
    const at::Tensor values = normal_noise({131, width}, 1).pow(3);
    std::vector<ProductWeight> weights = {values, values.to(at::kHalf), values.to(at::kBFloat16)};
    for (const Quantisation kind : {Quantisation::int8, Quantisation::fp8, Quantisation::nf4}) {
      if (kind == Quantisation::nf4 && width % 64 != 0) continue;
      weights.emplace_back(c10::make_intrusive<QuantisedStore>(kind, quantised(kind, values), values.sizes(),
                                                               at::kFloat, Matmul::half,
                                                               Dequantiser(at::kCPU), keep));
    }
    const at::Tensor input = normal_noise({1, width}, 2).to(at::kBFloat16);
    const at::Tensor bias = normal_noise({131}, 3).to(at::kHalf);
    const std::vector<LowRankUpdate> updates = {
        {normal_noise({3, width}, 4), normal_noise({131, 3}, 5), 0.5},
        {normal_noise({16, width}, 6), normal_noise({70, 16}, 7), -0.25, {}, 40}};
    const auto wide = [](const at::Tensor& tensor) { return tensor.to(at::kDouble); };
    for (const ProductWeight& weight : weights) {
      const at::Tensor wanted = at::linear(wide(input), wide(weight.values()), wide(bias));
      for (const auto& [down, up, scale, mask, first] : updates)
        wanted.narrow(1, first, up.size(0))
            .addmm_(at::linear(wide(input), wide(down)), wide(up).t(), 1, scale);
      const at::Tensor output = token_product(input, weight, bias, updates, at::kFloat);
      EXPECT_LT(relative_difference(wide(output), wanted), 1e-6) << width;
      EXPECT_TRUE(linear_product(input, weight, bias, updates).equal(output.to(at::kBFloat16)));
    }
  }
}

TEST_F(Generating, AGeneratorReadsOnlyWhatIsNewAndWritesWhatANewOneWould) {
  start();
  for (const at::Device device : {at::Device(at::kCPU), gpu}) {
    const auto model = model_on(device);
    Generator generator(*model, {});
    const GenerationOptions options{6, 0.8, 0.9, 7, config.vocabulary};
    std::vector<std::int64_t> text;
    // Adds the reply to the text, and returns how many tokens were read for it.
    const auto go_on = [&](std::int64_t lasting) {
      std::vector<std::int64_t> wanted = text;
      const auto adding_to = [](std::vector<std::int64_t>& ids) {
        return [&ids](std::int64_t id) { return ids.emplace_back(id) >= 0; };
      };
      Generator(*model, {}).generate({text}, options, adding_to(wanted));
      std::int64_t read = 0;
      generator.generate({text, lasting}, options, adding_to(text),
                         [&](std::int64_t unread) { return (read = std::max(read, unread)) > 0; });
      EXPECT_EQ(text, wanted);
      return read;
    };
    text = {1, 2, 3};
    EXPECT_EQ(go_on(0), 3);
    // The sliding layer's ring still holds all.
    text.at(4) = 299 - text.at(4);
    EXPECT_EQ(go_on(0), 5);
    text.insert(text.end(), {7, 8, 9, 10});
    EXPECT_EQ(go_on(17), 5);
    // Now it does not, so the way back is that to 17 tokens.
    text.at(20) = 299 - text.at(20);
    EXPECT_EQ(go_on(0), 25 - 17);
    text.at(16) = 299 - text.at(16);
    EXPECT_EQ(go_on(0), 31);
  }
  EXPECT_THAT(warnings, testing::IsEmpty());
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
