#include "nn/storage/stand_ins.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/graph_task.h>

#include <algorithm>

#include "base/block_set.h"
#include "base/strings.h"
#include "nn/storage/sharded.h"

namespace halftune {
namespace {

using torch::autograd::variable_list;

struct Member {
  std::string name;
  Shape shape;
  std::int64_t owner = 0;
  std::int64_t offset = 0;  // in its block

  std::int64_t bytes() const { return c10::multiply_integers(shape) * std::int64_t{sizeof(float)}; }
  // Autograd does not know it for a view. The bytes begin at `first` in the block.
  at::Tensor in(const at::Tensor& some, std::int64_t first = 0) const {
    return some.narrow(0, offset - first, bytes()).view(at::kFloat).view(shape).variable_data();
  }
};

struct TunedBlock {
  std::string path;
  std::vector<Member> members;  // by owner
};

// The largest tensor of a block first, each to the rank that has least so far.
std::vector<TunedBlock> deal_out(const NamedTensors& shapes, const std::vector<std::string>& paths,
                                 std::int64_t ranks) {
  std::vector<TunedBlock> blocks;
  std::vector<std::int64_t> loads(ranks);
  for (const std::string& path : paths) {
    std::vector<Member> members;
    for (const auto& [name, tensor] : shapes) {
      if (is_within(name, path)) members.push_back({name, tensor.sizes().vec()});
    }
    if (members.empty() || std::ranges::count(blocks, path, &TunedBlock::path) > 0) continue;
    std::ranges::stable_sort(members, std::greater(), &Member::bytes);
    for (Member& member : members) {
      const auto least = std::ranges::min_element(loads);
      *least += member.bytes();
      member.owner = least - loads.begin();
    }
    std::ranges::stable_sort(members, {}, &Member::owner);
    blocks.push_back({path, std::move(members)});
  }
  return blocks;
}

class TunedShards final : public ShardFeed {
 public:
  TunedShards(std::vector<TunedBlock> own_layout, ShareExchange& exchange, at::Device device, bool own_trains)
      : ShardFeed(exchange, device), layout(std::move(own_layout)), trains(own_trains) {
    for (TunedBlock& block : layout) lay_out(block);
  }

  std::shared_ptr<TunedShards> untrained_copy() const {
    auto copy = std::make_shared<TunedShards>(layout, exchange(), device(), false);
    copy->last_read_ = last_read_;
    for (std::size_t block = 0; block < layout.size(); ++block)
      copy->shares_of(block).own.copy_(shares_of(block).own);
    return copy;
  }

  // For a writer, which asks for a block's tensors one after another.
  at::Tensor outside_a_pass(std::size_t block) {
    const std::tuple wanted(this, block, exchange().generation());
    if (!last_read_->bytes.defined() || last_read_->wanted != wanted) {
      end_reading();
      *last_read_ = {on_device(block), wanted};
    }
    return last_read_->bytes;
  }
  void end_reading() { last_read_->bytes.reset(); }

  void send_gradients(std::size_t block, variable_list gradients) const {
    const BlockShares& shares = shares_of(block);
    const at::Tensor whole = shares.own.new_empty({shares.cuts.back()});
    std::vector<bool> reached;
    for (const Member& member : layout[block].members) {
      const at::Tensor gradient = std::move(gradients[reached.size()]);
      reached.push_back(gradient.defined());
      if (gradient.defined()) member.in(whole).copy_(gradient);
    }
    exchange().scatter_gradients(shares, whole, reached);
  }

  std::vector<TunedBlock> layout;
  bool trains;
  NamedTensors own;

 private:
  void lay_out(TunedBlock& block) {
    BlockShares shares{.name = concat(trains ? "tuned " : "copied ", block.path),
                       .cuts = std::vector<std::int64_t>(exchange().ranks() + 1)};
    for (Member& member : block.members) {
      member.offset = append(block.path, member.bytes());
      std::fill(shares.cuts.begin() + member.owner + 1, shares.cuts.end(), blocks().back().bytes);
    }
    const std::int64_t rank = exchange().own_rank();
    const std::int64_t first = shares.cuts[rank];
    shares.own = at::zeros({shares.cuts[rank + 1] - first}, at::dtype(at::kByte).device(device()));
    variable_list held;
    for (const Member& member : block.members) {
      held.emplace_back();
      if (member.owner == rank)
        held.back() = own[member.name] = member.in(shares.own, first).set_requires_grad(trains);
    }
    // The sums are always there, so that serving another process cannot run out of memory.
    if (trains) {
      shares.add_gradients = [held, first, members = block.members, sums = at::empty_like(shares.own)](
                                 const at::Tensor& part, const std::vector<bool>& reached) {
        for (std::size_t index = 0; index < held.size(); ++index) {
          if (!held[index].defined() || !reached[index]) continue;
          at::Tensor& sum = held[index].mutable_grad();
          const at::Tensor more = members[index].in(part, first);
          sum = sum.defined() ? sum.add_(more) : members[index].in(sums, first).copy_(more);
        }
      };
    }
    offer(std::move(shares));
  }

  struct LastRead {
    at::Tensor bytes;
    std::tuple<const TunedShards*, std::size_t, std::int64_t> wanted;
  };
  // Shared with the copies, which may never run a pass that would release theirs.
  std::shared_ptr<LastRead> last_read_ = std::make_shared<LastRead>();
};

// The context of a stand-in's storage.
struct StandIn {
  std::shared_ptr<TunedShards> shards;
  std::size_t block = 0;
  std::size_t index = 0;

  const Member& member() const { return shards->layout[block].members[index]; }

  static void destroy(void* context) { delete static_cast<StandIn*>(context); }
  static const StandIn* of(const at::Tensor& tensor) {
    return tensor.defined() && tensor.is_meta() ? tensor.storage().data_ptr().cast_context<StandIn>(destroy)
                                                : nullptr;
  }
};

NamedTensors stand_ins_of(const std::shared_ptr<TunedShards>& shards) {
  NamedTensors all;
  for (std::size_t block = 0; block < shards->layout.size(); ++block) {
    for (std::size_t index = 0; const Member& member : shards->layout[block].members) {
      const at::Tensor tensor = at::empty(member.shape, at::dtype(at::kFloat).device(at::kMeta));
      tensor.storage().set_data_ptr_noswap(
          {nullptr, new StandIn{shards, block, index++}, StandIn::destroy, at::kMeta});
      all[member.name] = tensor.set_requires_grad(shards->trains);
    }
  }
  return all;
}

// A block's tensors, over a storage of their own. Whatever saved one shares that, and so need not know that
// it is emptied and filled again.
struct GatheredBlock : torch::CustomClassHolder {
  GatheredBlock(std::shared_ptr<TunedShards> own_shards, std::size_t own_block)
      : shards(std::move(own_shards)), block(own_block) {
    const at::Tensor gathered = shards->on_device(block);
    bytes = gathered.new_empty({0}).set_(at::Storage({}, gathered.nbytes(), pointer_to(gathered)));
  }

  static at::DataPtr pointer_to(const at::Tensor& gathered) {
    return {gathered.data_ptr(), new at::Tensor(gathered),
            [](void* held) { delete static_cast<at::Tensor*>(held); }, gathered.device()};
  }

  variable_list tensors() const {
    variable_list all;
    for (const Member& member : shards->layout[block].members) all.push_back(member.in(bytes));
    return all;
  }
  void empty() const { bytes.storage().set_data_ptr_noswap({nullptr, bytes.device()}); }
  void refill() const {
    if (bytes.storage().data() == nullptr)
      bytes.storage().set_data_ptr_noswap(pointer_to(shards->on_device(block)));
  }

  std::shared_ptr<TunedShards> shards;
  std::size_t block;
  at::Tensor bytes;
};

// Its backward pass comes once all of the block's gradients are made.
struct Gather : torch::autograd::Function<Gather> {
  static variable_list forward(torch::autograd::AutogradContext* context,
                               const c10::intrusive_ptr<GatheredBlock>& gathered,
                               const at::Tensor& /*anchor*/) {
    context->saved_data["block"] = c10::IValue::make_capsule(gathered);
    context->set_materialize_grads(false);
    return gathered->tensors();
  }

  static variable_list backward(torch::autograd::AutogradContext* context, variable_list gradients) {
    const auto gathered =
        c10::static_intrusive_pointer_cast<GatheredBlock>(context->saved_data["block"].toCapsule());
    gathered->empty();
    gathered->shards->send_gradients(gathered->block, std::move(gradients));
    return variable_list(2);
  }
};

struct BlockUse {
  c10::intrusive_ptr<GatheredBlock> gathered;
  variable_list tensors;
};

// Of the block that this thread runs, if it runs one.
thread_local BlockUse* current_use = nullptr;

}  // namespace

NamedTensors shard_tuned(const NamedTensors& shapes, const std::vector<std::string>& blocks,
                         ShareExchange& exchange, at::Device device) {
  return stand_ins_of(
      std::make_shared<TunedShards>(deal_out(shapes, blocks, exchange.ranks()), exchange, device, true));
}

NamedTensors untrained_copies(const NamedTensors& tensors) {
  NamedTensors copies;
  for (const auto& [name, tensor] : tensors) {
    if (const StandIn* stand_in = StandIn::of(tensor); stand_in == nullptr) {
      copies[name] = tensor.detach().clone();
    } else if (!copies.contains(name)) {
      copies.merge(stand_ins_of(stand_in->shards->untrained_copy()));
    }
  }
  return copies;
}

bool is_stand_in(const at::Tensor& tensor) { return StandIn::of(tensor) != nullptr; }

bool has_stand_ins(const NamedTensors& tensors) {
  return std::ranges::any_of(tensors, [](const auto& entry) { return is_stand_in(entry.second); });
}

at::Tensor own_values(const at::Tensor& tensor) {
  const StandIn* stand_in = StandIn::of(tensor);
  if (stand_in == nullptr) return tensor;
  const auto found = stand_in->shards->own.find(stand_in->member().name);
  return found == stand_in->shards->own.end() ? at::Tensor() : found->second;
}

NamedTensors own_values(const NamedTensors& tensors) {
  NamedTensors own;
  for (const auto& [name, tensor] : tensors) {
    if (at::Tensor values = own_values(tensor); values.defined())
      own.emplace_hint(own.end(), name, std::move(values));
  }
  return own;
}

at::Tensor whole_values(const at::Tensor& tensor) {
  const StandIn* stand_in = StandIn::of(tensor);
  if (stand_in == nullptr) return tensor;
  TunedShards& shards = *stand_in->shards;
  if (current_use == nullptr) return stand_in->member().in(shards.outside_a_pass(stand_in->block));
  auto& [gathered, tensors] = *current_use;
  if (!gathered) {
    shards.end_reading();
    shards.enter_block();
    const auto leaving = c10::make_scope_exit([&, &made = gathered] {
      if (!made) shards.leave_block(/*failed=*/true);
    });
    gathered = c10::make_intrusive<GatheredBlock>(stand_in->shards, stand_in->block);
    tensors = Gather::apply(gathered, at::empty({0}, at::kFloat).set_requires_grad(shards.trains));
    // Layers choose their kernels by this, whether or not gradients are recorded.
    for (const at::Tensor& own : tensors) {
      if (!own.grad_fn()) own.set_requires_grad(shards.trains);
    }
  }
  TORCH_CHECK(gathered->block == stand_in->block, stand_in->member().name, " is used by another block");
  return tensors[stand_in->index];
}

variable_list with_gathered_tensors(const std::function<variable_list()>& block) {
  BlockUse use;
  const auto leaving = c10::make_scope_exit(
      [&, outer = std::exchange(current_use, &use), failures = std::uncaught_exceptions()] {
        current_use = outer;
        if (use.gathered) use.gathered->shards->leave_block(std::uncaught_exceptions() > failures);
      });
  variable_list outputs = block();
  // A block that is recomputed has its backward pass at once.
  if (!use.gathered || torch::autograd::get_current_graph_task_id() >= 0) return outputs;
  use.gathered->shards->keep_if_last(outputs);
  use.gathered->empty();
  for (const at::Tensor& output : outputs) {
    if (output.grad_fn())
      output.register_hook([gathered = use.gathered](const at::Tensor&) { gathered->refill(); });
  }
  return outputs;
}

}  // namespace halftune
