#include "export/merging.h"

#include <ATen/ATen.h>

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "formats/row_slices.h"

namespace halftune {
namespace {

const AdapterModule* lora_of_weight(const Adapter& adapter, const std::string& name) {
  return name.ends_with(".weight") ? adapter.find(name.substr(0, name.rfind('.'))) : nullptr;
}

at::Tensor rows_in_fp32(const StoredTensor& stored, std::optional<RowRange> range) {
  const StoredTensor part =
      range && !stored.transposed ? rows_of(stored, range->first, range->count) : stored;
  at::Tensor view = view_of(part);
  if (range && stored.transposed) view = view.narrow(0, range->first, range->count);
  at::Tensor values = at::empty(view.sizes(), at::kFloat).copy_(view);
  if (part.file) part.file->evict(part.bytes);
  return values;
}

}  // namespace

void require_new_result(const fs::path& out, bool folder) {
  std::error_code absent;
  const bool usable = folder && fs::is_directory(out, absent) && fs::is_empty(out, absent);
  if (fs::exists(fs::symlink_status(out, absent)) && !usable) {
    throw InputError(out.string(), ": already exists. Name a new ", folder ? "folder" : "file",
                     " for the merged model.");
  }
  require_writable_folder(out);
}

void require_disk_room(const fs::path& out, std::int64_t bytes) {
  if (const std::int64_t room = free_bytes(out); bytes > room) {
    throw RunError(out.string(), ": the merged model needs ", readable_bytes(bytes), ", and ",
                   readable_bytes(room), " are free. Free some space, or choose another disk.");
  }
}

PlannedTensors Merge::applied_to(PlannedTensors tensors) {
  for (auto& entry : tensors) {
    entry.second.values = [this, original = entry, total = std::ssize(tensors)] {
      channel_.throw_if_stopping();
      at::Tensor values = merged(original.first, original.second, rounding_);
      guard_.verify();
      channel_.report(ProgressEvent{"merging", ++done_, total});
      return values;
    };
  }
  return tensors;
}

bool Merge::changes(const std::string& name) const {
  return std::ranges::any_of(parts_, [&](const Part& part) {
    return part.replacements.contains(name) || lora_of_weight(part.adapter, name) != nullptr;
  });
}

double Merge::Rounding::mean() const {
  return shares.empty() ? 0 : std::reduce(shares.begin(), shares.end()) / static_cast<double>(shares.size());
}

std::optional<Precision> Merge::dtype_that_keeps_update(const PlannedTensors& tensors) const {
  constexpr double negligible_share = 0.02;
  Rounding trial;
  for (const auto& [name, tensor] : tensors) {
    channel_.throw_if_stopping();
    if (tensor.dtype != at::kFloat && changes(name)) merged(name, tensor, trial);
  }
  if (trial.mean() <= negligible_share) return std::nullopt;
  channel_.warn(concat("The merged model is written in fp32, at twice the size, since the error of ",
                       name_of(trial.dtype), " would be ", std::llround(100 * trial.mean()),
                       "% of the update. --dtype chooses another."));
  return Precision::fp32;
}

bool Merge::changes_rows_apart(const std::string& name) const {
  return std::ranges::all_of(parts_, [&](const Part& part) {
    const AdapterModule* module = lora_of_weight(part.adapter, name);
    return module == nullptr || module->kind == &lora_kind();
  });
}

Merge::Terms Merge::terms(const std::string& name, const at::Tensor& base,
                          std::optional<RowRange> range) const {
  at::Tensor update = at::zeros_like(base);
  at::Tensor start = base;
  for (const Part& part : parts_) {
    if (const auto found = part.replacements.find(name); found != part.replacements.end()) {
      const at::Tensor own = rows_in_fp32(found->second, range);
      // At full strength, lerp gives the replacement exactly.
      start = start.is_same(base) ? at::lerp(base, own, part.strength) : start + (own - base) * part.strength;
    }
    const AdapterModule* whole = lora_of_weight(part.adapter, name);
    if (whole == nullptr) continue;
    if (const auto module = range ? whole->kind->rows_of(*whole, {*range}, {}) : std::optional(*whole))
      module->kind->add_change(*module, base, part.strength, update);
  }
  return {start, update};
}

Merge::Rows Merge::rows(const std::string& name, const StoredTensor& stored, RowRange range) const {
  const bool all = stored.shape.empty() || range.count == stored.shape[0];
  const auto part = all ? std::nullopt : std::optional(range);
  const at::Tensor base = rows_in_fp32(stored, part);
  guard_.verify();
  if (!changes(name)) return {.merged = base};
  const auto [start, update] = terms(name, base, part);
  return {base, update.add_(start)};
}

at::Tensor Merge::merged(const std::string& name, const PlannedTensor& weight, Rounding& rounding) const {
  if (!changes(name)) return weight.values();
  const at::Tensor base = weight.values().to(at::kFloat).view(weight.shape);
  const auto [start, update] = terms(name, base, std::nullopt);
  const auto size = (start.is_same(base) ? update : start - base + update).norm().item<double>();
  const at::Tensor& sum = update.add_(start);
  at::Tensor rounded = sum.to(weight.dtype);
  if (size > 0 && !weight.unread) {
    // A sum that is not finite is refused as it is written.
    const double error = weight.dtype == at::kFloat ? 0 : sum.sub_(rounded).norm().item<double>();
    rounding.shares.push_back(std::isfinite(error) ? error / size : 0);
    if (weight.dtype == at::kBFloat16) rounding.dtype = Precision::bf16;
  }
  return rounded;
}

void Merge::warn_of_rounding() const {
  constexpr double tolerated_share = 0.1;
  if (rounding_.shares.empty()) {
    channel_.warn(nothing_merged_warning);
  } else if (rounding_.mean() > tolerated_share) {
    channel_.warn(concat("Part of the update is rounded away in ", name_of(rounding_.dtype),
                         ": the error is ", std::llround(100 * rounding_.mean()),
                         "% of its size. Merge again without --dtype."));
  }
}

}  // namespace halftune
