#include "train/sharded_optimizer.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "train/pooling.h"

namespace halftune {
namespace {

// The largest tensor first, each to the rank that has least.
std::map<std::string, std::int64_t> choose_owners(const NamedTensors& tensors, std::int64_t ranks) {
  std::multimap<std::int64_t, std::string, std::greater<>> by_size;
  for (const auto& [name, tensor] : tensors) by_size.emplace(tensor.numel(), name);
  std::vector<std::int64_t> loads(ranks);
  std::map<std::string, std::int64_t> owners;
  for (const auto& [count, name] : by_size) {
    const auto least = std::ranges::min_element(loads);
    *least += count;
    owners[name] = least - loads.begin();
  }
  return owners;
}

}  // namespace

ShardedOptimizer::ShardedOptimizer(const Trainables& trainables, OptimizerOptions options,
                                   ProcessGroup& group)
    : group_(group), device_(trainables.device()) {
  if (group.size() > 1) {
    const Trainables replicated = trainables.replicated();
    const auto owners = choose_owners(replicated.tensors(), group.size());
    shards_.resize(group.size());
    for (const auto& [name, tensor] : replicated.tensors())
      shards_[owners.at(name)].push_back(tensor.detach());
    // One process may have encoded its inputs for longer than the GPUs' transport would wait.
    group.exchange({});
    for (const auto& shard : shards_)
      in_buckets(shard, [&](const at::Tensor& bucket) { group.broadcast(bucket, 0); }, try_once);
    options.owns = [owners, rank = group.rank()](const std::string& name) {
      return !owners.contains(name) || owners.at(name) == rank;
    };
    options.sum_over_shards = [&group](const at::Tensor& sums) { group.sum(sums); };
  }
  own_ = make_optimizer(trainables, options);
  map_state();
}

void ShardedOptimizer::map_state() {
  for (const auto& [name, tensor] : own_->state()) state_names_.insert(name);
  // What belongs to no one tensor, every process has.
  state_names_ = group_.tell(state_names_).get<std::set<std::string>>();
  NamedTensors lacking = own_->state();
  std::erase_if(lacking, [&](const auto& entry) { return state_names_.contains(entry.first); });
  std::vector<at::Tensor> tensors;
  tensors.reserve(lacking.size());
  for (const auto& [name, tensor] : lacking) tensors.push_back(tensor);

  const TensorTable layout = stream_of(lacking).layout;
  std::map<std::string, Place> own_places;
  for (auto entry = layout.begin(); const TensorRun run : bounded_runs(tensors)) {
    Place place{.owner = group_.rank(), .run = std::ssize(own_runs_)};
    const std::vector<at::Tensor>& members = own_runs_.emplace_back(run.of(tensors).vec());
    for (const at::Tensor& tensor : members) place.run_bytes += tensor.numel() * tensor.element_size();
    for (const at::Tensor& tensor : members) {
      const auto& [name, stored] = *entry++;
      place.dtype = stored.dtype;
      place.shape = stored.shape;
      own_places[name] = place;
      place.offset += tensor.numel() * tensor.element_size();
    }
  }
  for (const nlohmann::json& heard : group_.exchange(own_places))
    places_.merge(heard.get<std::map<std::string, Place>>());
  for (const auto& [name, place] : places_) state_names_.insert(name);
}

void ShardedOptimizer::apply(std::int64_t update, double learning_rate, const Persistence& persist) {
  own_->apply(update, learning_rate, persist);
  for (std::int64_t owner = 0; owner < std::ssize(shards_); ++owner) {
    in_buckets(shards_[owner], [&](const at::Tensor& bucket) { group_.broadcast(bucket, owner); }, persist);
  }
}

at::Tensor ShardedOptimizer::pass_state(const nlohmann::json& details) const {
  const auto place = details.get<Place>();
  at::Tensor bytes = at::empty({place.run_bytes}, at::dtype(at::kByte).device(device_));
  if (place.owner == group_.rank()) {
    std::vector<at::Tensor> pieces;
    for (const at::Tensor& tensor : own_runs_.at(place.run))
      pieces.push_back(tensor.flatten().view(at::kByte));
    at::cat_out(bytes, pieces);
  }
  group_.broadcast(bytes, place.owner);
  return bytes;
}

TensorStream ShardedOptimizer::state() const {
  struct Received {
    std::int64_t run = -1;
    at::Tensor bytes;
  };
  TensorStream stream = stream_of(own_->state());
  for (const auto& [name, place] : places_) stream.layout[name] = {place.dtype, place.shape};
  stream.fetch = [this, received = std::vector<Received>(group_.size())](const std::string& name) mutable {
    const auto found = places_.find(name);
    if (found == places_.end()) return own_->state().at(name);
    const Place& place = found->second;
    Received& last = received[place.owner];
    if (last.run != place.run) {
      group_.command(GroupCommand::send_state, place);
      last = {place.run, pass_state(place).cpu()};
    }
    StoredTensor stored{place.dtype, place.shape};
    stored.bytes = {static_cast<const std::byte*>(last.bytes.const_data_ptr()) + place.offset,
                    byte_count(stored)};
    return view_of(stored);
  };
  return stream;
}

void ShardedOptimizer::restore(TensorTable stored) {
  std::erase_if(stored, [&](const auto& entry) {
    return state_names_.contains(entry.first) && !own_->state().contains(entry.first);
  });
  own_->note_outside_change();
  copy_values(stored, own_->state());
}

}  // namespace halftune
