#include "train/pooling.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "base/error.h"

namespace halftune {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PartExample, source, timestep)

namespace {

// What one process says of its share of a step.
struct PartsReport {
  nlohmann::json parts = nlohmann::json::array();
  std::vector<bool> reached;  // for each trainable, whether it has a gradient
  std::vector<std::string> warnings;
  std::string fault;
  std::vector<Shortage> shortage;  // at most one
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PartsReport, parts, reached, warnings, fault, shortage)

std::vector<float> listed(const at::Tensor& any) {
  const at::Tensor values = any.defined() ? any.detach().cpu().contiguous() : at::empty({0});
  return {values.const_data_ptr<float>(), values.const_data_ptr<float>() + values.numel()};
}

nlohmann::json part_json(const PartLoss& part) {
  return {{"share", part.share.item<float>()},
          {"examples", part.examples},
          {"errors", listed(part.errors)},
          {"tokens", part.tokens},
          {"pair_sums", listed(part.pair_sums)}};
}

PartLoss part_from(const nlohmann::json& json, const at::TensorOptions& floats) {
  const auto pair_sums = json.at("pair_sums").get<std::vector<float>>();
  return {.share = at::full({}, json.at("share").get<float>(), floats),
          .examples = json.at("examples").get<std::vector<PartExample>>(),
          .errors = at::tensor(json.at("errors").get<std::vector<float>>(), floats),
          .tokens = json.at("tokens").get<std::int64_t>(),
          .pair_sums = pair_sums.empty() ? at::Tensor() : at::tensor(pair_sums, floats)};
}

PartsReport report_of(const OwnParts& own, const Trainables& trainables) {
  PartsReport report;
  Channel notes;
  try {
    const auto shortage = attempt(trainables.device(), [&] {
      for (const PartLoss& part : own(notes)) report.parts.push_back(part_json(part));
    });
    if (shortage) report.shortage = {*shortage};
  } catch (const InputError& error) {
    report.fault = error.what();
  }
  for (const auto& [name, tensor] : trainables.tensors()) report.reached.push_back(tensor.grad().defined());
  for (const Event& event : notes.take_events()) {
    if (const auto* warning = std::get_if<WarningEvent>(&event)) report.warnings.push_back(warning->message);
  }
  return report;
}

// A tensor that no process reached keeps no gradient, so that the optimizer leaves it alone.
void sum_gradients(ProcessGroup& group, const Trainables& trainables, const std::vector<PartsReport>& reports,
                   const Persistence& persist) {
  for (std::size_t index = 0; const auto& [name, tensor] : trainables.tensors()) {
    const bool reached =
        std::ranges::any_of(reports, [&](const PartsReport& one) { return one.reached.at(index); });
    if (reached && !tensor.grad().defined())
      persist([&own = tensor] { own.mutable_grad() = at::zeros_like(own); });
    ++index;
  }
  in_buckets(trainables.gradients(), [&](const at::Tensor& bucket) { group.sum(bucket); }, persist);
}

}  // namespace

void in_buckets(at::TensorList tensors, const std::function<void(const at::Tensor&)>& collective,
                const Persistence& persist) {
  for (const TensorRun run : bounded_runs(tensors)) {
    const at::TensorList members = run.of(tensors);
    at::Tensor bucket;
    persist([&] { bucket = at::flatten_dense_tensors(members); });
    collective(bucket);
    if (!bucket.is_alias_of(members.front()))
      at::_foreach_copy_(members, at::unflatten_dense_tensors(bucket, members));
  }
}

std::vector<std::int64_t> pooling_bytes(const ProcessGroup& group, const Trainables& trainables) {
  if (group.size() == 1) return {};
  // A bucket, and the norms of the clipping and of an inspection.
  std::vector<std::int64_t> bytes = {std::min(most_run_bytes, total_bytes(trainables.tensors())),
                                     scalars_bytes(2 * std::ssize(trainables.tensors()))};
  for (const auto& [name, tensor] : trainables.tensors()) {
    if (!tensor.grad().defined()) bytes.push_back(tensor.numel() * tensor.element_size());
  }
  return bytes;
}

PooledParts pool_parts(ProcessGroup& group, const Trainables& trainables, const OwnParts& own,
                       const Persistence& persist, Channel& channel) {
  if (group.size() == 1) return {own(channel)};
  std::vector<PartsReport> reports;
  for (const nlohmann::json& heard : group.exchange(report_of(own, trainables))) {
    for (const std::string& warning : reports.emplace_back(heard.get<PartsReport>()).warnings)
      channel.warn(warning);
  }
  std::size_t count = 0;
  for (const PartsReport& report : reports) {
    if (!report.fault.empty()) throw InputError(report.fault);
    count += report.parts.size();
  }
  for (const PartsReport& report : reports) {
    if (!report.shortage.empty()) return {.shortage = report.shortage.front()};
  }
  sum_gradients(group, trainables, reports, persist);
  const at::TensorOptions floats = trainables.tensors().begin()->second.options();
  std::vector<PartLoss> parts;
  parts.reserve(count);
  for (std::size_t part = 0; part < count; ++part) {
    const nlohmann::json& heard = reports[part % reports.size()].parts.at(part / reports.size());
    persist([&] { parts.push_back(part_from(heard, floats)); });
  }
  return {parts};
}

}  // namespace halftune
