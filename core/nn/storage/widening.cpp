#include "nn/storage/weight_store.h"

namespace halftune {
namespace {

class WideningStore final : public WeightStore {
 public:
  explicit WideningStore(Store narrow) : narrow_(std::move(narrow)) {}

  at::Tensor values() const override { return narrow_->values().to(at::kFloat).contiguous(); }
  Store rows(std::int64_t first, std::int64_t count) const override {
    return widening_store(narrow_->rows(first, count));
  }
  std::int64_t stored_bytes() const override { return narrow_->stored_bytes(); }
  std::int64_t unpacking_bytes(at::Device /*device*/) const override { return 2 * stored_bytes(); }
  at::Device device() const override { return narrow_->device(); }
  bool offloaded() const override { return narrow_->offloaded(); }

 private:
  Store narrow_;
};

}  // namespace

Store widening_store(Store narrow) { return c10::make_intrusive<WideningStore>(std::move(narrow)); }

}  // namespace halftune
