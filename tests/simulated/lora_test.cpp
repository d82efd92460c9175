#include "adapters/adapter.h"
#include "device/graphs.h"
#include "nn/block.h"
#include "nn/fast_path.h"
#include "nn/layers.h"
#include "nn/noise.h"
#include "nn/ops/joined_updates.h"
#include "nn/ops/thin_products.h"
#include "tests/simulated/fixture.h"

namespace halftune {
namespace {

class FastAdapters : public SimulatedGpu {
 protected:
  void SetUp() override {
    SimulatedGpu::SetUp();
    fast.emplace(gpu, true, [](const std::string& warning) { ADD_FAILURE() << warning; });
  }

  static double error_of(const at::Tensor& got, const at::Tensor& wanted) {
    return relative_difference(got.to(at::kFloat), wanted.to(at::kFloat));
  }

  std::optional<FastPath> fast;
};

TEST_F(FastAdapters, ThinProductsAreThoseOfFp64) {
  for (const at::ScalarType half : {at::kHalf, at::kBFloat16}) {
    for (const auto& [rows, width, rank] :
         {std::tuple(1, 8, 1), {33, 200, 17}, {290, 72, 47}, {9, 64, 128}, {2051, 16, 4}}) {
      // Their sums are beyond fp16's range, and the second scale takes them far below it.
      const at::Tensor wide = (on_gpu({rows, width + 24}, half) * 1000).narrow(1, 16, width);
      const at::Tensor thin = (on_gpu({rows, 136}, half) * 1000).narrow(1, 8, rank);
      const Tensors got = thin_products({{wide, thin, 3}, {wide, thin, 1e-15, true}});
      const at::Tensor exact = at::mm(wide.cpu().to(at::kDouble).t(), thin.cpu().to(at::kDouble));
      EXPECT_LT(error_of(got[0], exact * 3), 1e-6) << rows;
      EXPECT_LT(error_of(got[1], exact.t() * 1e-15), 1e-6) << rows;
    }
  }
}

// Every kind of layer that an adapter changes.
struct AdaptedLayers {
  static inline const std::map<std::string, Shape> shapes = {
      {"q", {48, 32}},  {"k", {16, 32}},   {"v", {16, 32}},          {"gate", {24, 80}},
      {"up", {24, 80}}, {"out", {16, 24}}, {"conv", {16, 16, 3, 3}}, {"pointwise", {8, 16, 1, 1}}};

  explicit AdaptedLayers(const Weights& weights)
      : qkv(weights, 32, {{"q", 48}, {"k", 16}, {"v", 16}}),
        gated(weights, {"gate", "up"}, 80, 24, Bias::without),
        out(weights / "out", 24, 16),
        conv(weights / "conv", 16, 16, 3),
        pointwise(weights / "pointwise", 16, 8, 1) {}

  at::Tensor operator()(const at::Tensor& input, const Pass& pass) const {
    const at::Tensor tokens = out(gated(at::cat(qkv(input, pass), -1), pass), pass);
    return pointwise(conv(tokens.permute({0, 3, 1, 2}), pass), pass);
  }

  SlicedLinear qkv;
  GatedLinear gated;
  Linear out;
  Conv2d conv, pointwise;
};

struct AdapterCase {
  AdapterType type = AdapterType::lora;
  Precision precision = Precision::fp16;
  double strength = 1;
  double dropout = 0;
  bool recomputes = false;
  std::optional<at::ScalarType> frozen;  // of a training adapter
  std::string wide_layer;                // as after a rescue
  std::string spared;                    // by the adapter
};

class AdaptedRun {
 public:
  AdaptedRun(const AdapterCase& how, at::Device device)
      : adapter_(device),
        input_(normal_noise({2, 3, 3, 32}, 1).to(device).requires_grad_()),
        seed_(normal_noise({2, 8, 3, 3}, 2).to(device)),
        layers_(weights_for(how, device).block("block")) {
    for (std::int64_t rank = 2; const auto& [name, shape] : AdaptedLayers::shapes) {
      const std::string path = "net.block." + name;
      ++rank;
      // The keys' scale differs from that of their neighbours.
      const double alpha = (name == "k" ? 2 : 0.5) * static_cast<double>(rank);
      const NewModule layer{shape, rank, alpha, seeded_generator(3), [&] { return at::ones(shape); }};
      if (name != how.spared) adapter_.add(path, adapter_kind(how.type), layer);
      NamedTensors values = lora_kind().create(layer);
      for (auto& [own, tensor] : values)
        tensor = (normal_noise(tensor.sizes(), rank) * 0.1).to(how.frozen.value_or(at::kFloat));
      if (how.frozen) frozen_.import(path, shape, {values, alpha});
    }
    frozen_ = frozen_.on(device);
    pass_ = {.adapter = &adapter_,
             .strength = how.strength,
             .recompute = how.recomputes ? BlockSet::all() : BlockSet(),
             .dropout = Dropout(how.dropout, {7, 8}, device),
             .training_adapter = &frozen_};
  }

  // In place, as an optimizer does.
  void set_values(std::uint64_t seed) const {
    for (const auto& [name, tensor] : adapter_.tensors()) {
      const at::Tensor values = normal_noise(tensor.sizes(), ++seed) * 0.15;
      tensor.detach().copy_(name.ends_with("magnitude") ? values + 0.5 : values);
    }
  }

  // The output, and then the gradients.
  Tensors results() {
    Pass pass = pass_;
    pass.copies = std::make_shared<HalfCopies>(known_);
    Tensors all = {layers_(input_, pass)};
    (all.front() * seed_).sum().backward();
    all.front() = all.front().detach();
    all.push_back(std::exchange(input_.mutable_grad(), {}));
    for (const auto& [name, tensor] : adapter_.tensors())
      all.push_back(std::exchange(tensor.mutable_grad(), {}));
    return all;
  }

 private:
  static Weights weights_for(const AdapterCase& how, at::Device device) {
    PrecisionPlan plan =
        PrecisionPlan::uniform({"net"}, device.is_cpu() ? Precision::fp32 : how.precision, "");
    if (!how.wide_layer.empty()) plan.rules["net.block." + how.wide_layer] = {Precision::fp32};
    const auto fetch = [](const std::string& name, const Shape& shape, at::TensorOptions options) {
      return (normal_noise(shape, std::hash<std::string>()(name)) * 0.15).to(options);
    };
    return {"net", fetch, plan, device};
  }

  Adapter adapter_;
  FrozenAdapter frozen_;
  Pass pass_;
  at::Tensor input_, seed_;
  Block<AdaptedLayers> layers_;
  std::shared_ptr<HalfCopies::Recipes> known_ = std::make_shared<HalfCopies::Recipes>();
};

TEST_F(FastAdapters, AreThoseOfTheCpuInAnEagerPassAndInAReplayWithOtherValues) {
  using enum AdapterType;
  const std::vector<AdapterCase> cases = {{},
                                          {.precision = Precision::bf16, .spared = "k"},
                                          {.strength = -0.7, .dropout = 0.25, .recomputes = true},
                                          {.dropout = 0.25, .frozen = at::kHalf, .spared = "q"},
                                          {.frozen = at::kBFloat16, .wide_layer = "up"},
                                          {.type = dora, .dropout = 0.25},
                                          {.type = dora, .strength = 0.5, .recomputes = true},
                                          {.type = lokr, .dropout = 0.25},
                                          {.type = loha},
                                          {.type = loha, .dropout = 0.25, .recomputes = true}};
  for (const AdapterCase& how : cases) {
    AdaptedRun run(how, gpu);
    AdaptedRun reference(how, at::kCPU);
    const auto compare = [&](std::uint64_t seed, const std::function<Tensors()>& results) {
      run.set_values(seed);
      reference.set_values(seed);
      const Tensors got = results();
      for (std::size_t index = 0; const at::Tensor& wanted : reference.results()) {
        EXPECT_LT(error_of(got.at(index), wanted), how.precision == Precision::fp16 ? 4e-3 : 3e-2)
            << "case " << &how - cases.data() << ", seed " << seed << ", result " << index;
        ++index;
      }
    };
    compare(100, [&] { return run.results(); });
    Graphs graphs(gpu);
    Tensors replayed;
    const Replay replay = graphs.capture([&] { replayed = run.results(); });
    compare(200, [&] {
      replay();
      return replayed;
    });
  }
}

TEST_F(FastAdapters, HandTheirGradientsOverWithoutACopy) {
  const auto matrix = [&](std::int64_t rows, std::int64_t columns) {
    return on_gpu({rows, columns}).requires_grad_();
  };
  const std::vector<LowRankUpdate> updates = {{matrix(4, 16), matrix(8, 4), 2},
                                              {matrix(3, 16), matrix(16, 3), 2, {}, 8}};
  linear_product(on_gpu({5, 16}, at::kHalf), on_gpu({24, 16}, at::kHalf), {}, updates)
      .backward(on_gpu({5, 24}, at::kHalf));
  for (const at::Tensor& other : {updates[0].up, updates[1].down, updates[1].up})
    EXPECT_TRUE(other.grad().is_alias_of(updates[0].down.grad()));
}

TEST_F(FastAdapters, KeepTheirCopiesForAsLongAsTheyAreAskedTo) {
  const at::Tensor input = on_gpu({5, 64}, at::kHalf);
  const at::Tensor weight = on_gpu({64, 64}, at::kHalf);
  const LowRankUpdate update{on_gpu({16, 64}), on_gpu({64, 16})};
  const std::int64_t before = live();
  std::optional<HalfCopies> copies(std::in_place);
  for (int turn = 0; turn < 2; ++turn) {
    linear_product(input, weight, {}, {update}, &*copies);
    EXPECT_EQ(live() - before, 2 * (update.down.numel() + update.up.numel()));
  }
  copies.reset();
  EXPECT_EQ(live(), before);
}

}  // namespace
}  // namespace halftune
