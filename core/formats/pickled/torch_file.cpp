#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/pickled/strided_tensor.h"
#include "formats/pickled/torch_archive.h"
#include "formats/tensor_parsers.h"

namespace halftune {
namespace {

constexpr std::size_t most_pickled_entries = 100'000;

// Types that are younger than PyTorch's typed storages are named beside an untyped one.
std::string newer_dtype(std::string_view name) {
  static const std::map<std::string_view, std::string> dtypes = {{"float8_e4m3fn", "F8_E4M3"},
                                                                 {"float8_e5m2", "F8_E5M2"},
                                                                 {"float8_e4m3fnuz", "F8_E4M3FNUZ"},
                                                                 {"float8_e5m2fnuz", "F8_E5M2FNUZ"},
                                                                 {"uint16", "U16"},
                                                                 {"uint32", "U32"},
                                                                 {"uint64", "U64"}};
  const auto found = dtypes.find(name);
  return found == dtypes.end() ? "" : found->second;
}

// Finds the tensors among a pickle's values by the names of the functions that would rebuild them.
class StateDictReader {
 public:
  StateDictReader(Bytes bytes, const fs::path& path)
      : path_(path),
        archive_(open_torch_archive(bytes, path)),
        pickle_(archive_.pickle),
        room_for_copies_(2 * bytes.size() + (1U << 20U)) {}

  TensorFile read() && {
    collect(state_dict());
    if (content_.tensors.empty()) {
      throw InputError(path_.string(), ": holds no dictionary of tensors. Its code is never run, so a ",
                       "pickled model object cannot be read: save its state_dict() instead.");
    }
    for (const auto& [key, id] : entries(pickle_.root)) {
      const PickleValue& value = pickle_[id];
      if (value.kind == Kind::integer) content_.metadata[std::string(key)] = std::to_string(value.integer);
      if (value.kind == Kind::text) {
        spend_room(value.text.size());
        content_.metadata[std::string(key)] = value.text;
      }
    }
    return std::move(content_);
  }

 private:
  using Kind = PickleValue::Kind;

  struct Rebuilding {
    std::string_view function;
    const PickleValue* arguments = nullptr;
  };

  // Those whose key is a text.
  std::vector<std::pair<std::string_view, PickleId>> entries(PickleId id) const {
    std::vector<std::pair<std::string_view, PickleId>> found;
    const PickleValue& dict = pickle_[id];
    for (std::size_t at = 0; dict.kind != Kind::sequence && at < dict.items.size(); at += 2) {
      const PickleValue& key = pickle_[dict.items[at]];
      if (key.kind != Kind::text) continue;
      require_short(key.text.size());
      if (found.size() == most_pickled_entries) refuse_many_entries();
      found.emplace_back(key.text, dict.items[at + 1]);
    }
    return found;
  }

  // Looks through a Parameter and through a tensor with attributes. Unset if the value is no tensor.
  std::optional<Rebuilding> rebuilding(PickleId id) const {
    const PickleValue* call = &pickle_[id];
    if (call->kind == Kind::call &&
        pickle_.name_in("torch._utils", pickle_[call->first]).starts_with("_rebuild_parameter")) {
      call = &pickle_.item(pickle_[call->second], 0);
    }
    if (call->kind != Kind::call) return std::nullopt;
    const PickleValue* function = &pickle_[call->first];
    const PickleValue* arguments = &pickle_[call->second];
    if (pickle_.name_in("torch._tensor", *function).starts_with("_rebuild_from_type")) {
      function = &pickle_.item(*arguments, 0);
      arguments = &pickle_.item(*arguments, 2);
    }
    const std::string_view name = pickle_.name_in("torch._utils", *function);
    return name.starts_with("_rebuild_tensor") ? std::optional(Rebuilding{name, arguments}) : std::nullopt;
  }

  std::ptrdiff_t tensor_count(PickleId dict) const {
    return std::ranges::count_if(entries(dict),
                                 [&](const auto& entry) { return rebuilding(entry.second).has_value(); });
  }

  // Merging tools wrap a state dict once more, or leave a stray one inside it.
  PickleId state_dict() const {
    constexpr int most_wrappers = 4;
    PickleId best = pickle_.root;
    PickleId dict = best;
    for (int level = 0; level < most_wrappers; ++level) {
      const auto all = entries(dict);
      const auto inner = std::ranges::find(all, "state_dict", [](const auto& entry) { return entry.first; });
      if (inner == all.end()) break;
      dict = inner->second;
      if (tensor_count(dict) > tensor_count(best)) best = dict;
    }
    return best;
  }

  // Inner dictionaries add their key to the name. Each is entered once, since they may hold each other.
  void collect(PickleId outermost) {
    std::vector<bool> entered(pickle_.values.size());
    entered[outermost] = true;
    std::vector<std::pair<std::string, PickleId>> pending = {{"", outermost}};
    while (!pending.empty()) {
      const auto [prefix, dict] = std::move(pending.back());
      pending.pop_back();
      for (const auto& [key, id] : entries(dict)) {
        require_short(prefix.size() + key.size());
        const std::string name = prefix + std::string(key);
        if (const auto tensor = rebuilding(id)) {
          add_tensor(name, *tensor);
        } else if (!entered[id] && !pickle_[id].items.empty() && key != "state_dict") {
          count_entry();
          entered[id] = true;
          pending.emplace_back(name + ".", id);
        }
      }
    }
  }

  void add_tensor(const std::string& name, const Rebuilding& call) {
    count_entry();
    // (storage, offset, shape, strides, requires_grad, hooks, and in version 3 the type)
    const auto argument = [&](std::size_t index) -> auto& { return pickle_.item(*call.arguments, index); };
    const auto storage = storage_reference(pickle_, argument(0));
    const auto bytes = storage ? archive_.storages.find(storage->key) : archive_.storages.end();
    if (bytes == archive_.storages.end())
      refuse_damaged(path_, concat("the values of ", name, " are missing"));

    StridedTensor view{storage->dtype, bytes->second};
    if (call.function == "_rebuild_tensor_v3")
      view.dtype = newer_dtype(pickle_.name_in("torch", argument(6)));
    if (view.dtype.empty()) {
      throw InputError(path_.string(), ": the tensor ", name,
                       " is of a type that cannot be read. Use fp16, bf16 or fp32 weights.");
    }
    view.offset = count(argument(1));
    view.shape = counts(argument(2));
    view.strides = counts(argument(3));
    const auto size = view.byte_count();
    if (!size) refuse_damaged(path_, concat("the shape of ", name, " does not fit its storage"));
    if (!view.is_contiguous()) spend_room(*size);
    content_.tensors[name] = view.stored();
  }

  // -1, which no view accepts, for anything but a whole number.
  static std::int64_t count(const PickleValue& value) {
    return value.kind == Kind::integer ? value.integer : -1;
  }

  Shape counts(const PickleValue& sequence) const {
    if (sequence.kind != Kind::sequence) return {-1};
    if (sequence.items.size() > most_dimensions)
      refuse_past_limit(path_, most_dimensions, "sides of a tensor");
    Shape numbers;
    for (const PickleId id : sequence.items) numbers.push_back(count(pickle_[id]));
    return numbers;
  }

  void count_entry() {
    if (++entries_seen_ > most_pickled_entries) refuse_many_entries();
  }

  [[noreturn]] void refuse_many_entries() const {
    refuse_past_limit(path_, most_pickled_entries, "entries in a state dict");
  }

  void require_short(std::size_t name_size) const {
    if (name_size > longest_tensor_name) refuse_past_limit(path_, longest_tensor_name, "bytes in a name");
  }

  // A stride of 0 makes any size from a few bytes, and one text may stand under many keys.
  void spend_room(std::uint64_t bytes) {
    if (bytes > room_for_copies_) {
      throw InputError(path_.string(), ": would unpack to more than twice its size, which is the limit. ",
                       "Use a .safetensors copy.");
    }
    room_for_copies_ -= bytes;
  }

  const fs::path& path_;
  TorchArchive archive_;
  const Pickle& pickle_;
  std::uint64_t room_for_copies_;
  std::size_t entries_seen_ = 0;
  TensorFile content_;
};

}  // namespace

TensorFile parse_torch_file(Bytes bytes, const fs::path& path) { return StateDictReader(bytes, path).read(); }

}  // namespace halftune
