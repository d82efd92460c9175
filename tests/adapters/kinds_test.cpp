#include <ATen/record_function.h>

#include "adapters/adapter.h"
#include "nn/noise.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

// Notes each storage of at least that many bytes which an operation returns.
class LargeTensors {
 public:
  explicit LargeTensors(const at::Tensor& weight) : weight_(weight) {
    current() = this;
    const auto note = [](const at::RecordFunction& call, at::ObserverContext*) {
      for (const c10::IValue& output : call.outputs()) {
        if (!output.isTensor() || !output.toTensor().has_storage()) continue;
        const c10::Storage& storage = output.toTensor().storage();
        if (storage.nbytes() >= current()->weight_.nbytes() &&
            !storage.is_alias_of(current()->weight_.storage()))
          current()->made.push_back(storage.getWeakStorageImpl());
      }
    };
    handle_ = at::addThreadLocalCallback(at::RecordFunctionCallback(nullptr, note).needsOutputs(true));
  }
  LargeTensors(const LargeTensors&) = delete;
  LargeTensors& operator=(const LargeTensors&) = delete;
  ~LargeTensors() { at::removeCallback(handle_); }

  bool any_live() const {
    return std::ranges::any_of(made, [](const auto& storage) { return !storage.expired(); });
  }

  std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> made;

 private:
  static LargeTensors*& current() {
    static LargeTensors* only = nullptr;
    return only;
  }

  at::Tensor weight_;
  at::CallbackHandle handle_ = 0;
};

class AdapterKinds : public testing::TestWithParam<std::tuple<AdapterType, bool, bool>> {};

TEST_P(AdapterKinds, StartAsNothingAndKeepNoTensorOfTheWeightsSize) {
  const auto [type, convolves, for_peft] = GetParam();
  const at::Tensor weight = normal_noise(convolves ? Shape{64, 64, 3, 3} : Shape{256, 192}, 1);
  const at::Tensor input =
      normal_noise(convolves ? Shape{2, 64, 4, 4} : Shape{2, 3, 192}, 2).requires_grad_();
  const LayerProduct layer{"layer", weight, normal_noise({weight.size(0)}, 3),
                           convolves ? std::optional(Window{2, 1}) : std::nullopt};
  Adapter adapter(at::kCPU);
  adapter.add("layer", adapter_kind(type),
              {.shape = weight.sizes().vec(),
               .rank = 2,
               .alpha = 2,
               .generator = seeded_generator(4),
               .weight = [&] { return weight.detach(); },
               .for_peft = for_peft});
  const at::Tensor plain = layer(input);

  const LargeTensors large(weight);
  const at::Tensor output = Pass{&adapter}.adapted(layer, input);
  EXPECT_FALSE(large.any_live());
  output.square().sum().backward();
  EXPECT_EQ(large.made.empty(), type == AdapterType::lora || type == AdapterType::lokr);
  EXPECT_TRUE(at::allclose(output, plain, 1e-4, 1e-4));
  for (const auto& [name, tensor] : adapter.tensors()) EXPECT_TRUE(tensor.grad().defined()) << name;
}

INSTANTIATE_TEST_SUITE_P(All, AdapterKinds,
                         testing::Combine(testing::Values(AdapterType::lora, AdapterType::dora,
                                                          AdapterType::lokr, AdapterType::loha),
                                          testing::Bool(), testing::Bool()));

}  // namespace
}  // namespace halftune
