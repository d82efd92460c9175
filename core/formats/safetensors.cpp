#include "formats/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <stdexcept>

#include "base/bounded_json.h"
#include "base/error.h"
#include "base/hash.h"
#include "formats/byte_reader.h"
#include "formats/gguf.h"
#include "formats/tensor_parsers.h"

namespace halftune {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::size_t length_field = 8;

template <typename Value>
Value load_at(Bytes bytes, std::size_t index) {
  Value value;
  std::memcpy(&value, bytes.data() + index * sizeof value, sizeof value);
  return value;
}

double half_value(unsigned bits) {
  const auto exponent = static_cast<int>((bits >> 10U) & 31U);
  const double fraction = bits & 1023U;
  double magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
  return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
}

[[noreturn]] void refuse_other_format(const fs::path& path, std::string_view start) {
  const auto refuse = [&](const char* what) { return InputError(path.string(), ": ", what); };
  if (start.empty()) throw refuse("is empty. Download it again.");
  if (starts_like_torch_file(bytes_of(start))) {
    throw refuse("is a zip archive or a pickled checkpoint, where only a .safetensors file will do.");
  }
  if (starts_like_gguf(bytes_of(start))) throw refuse("is a GGUF file. Use a .safetensors file.");
  if (start.starts_with("version https://git-lfs")) {
    throw refuse("is a Git LFS pointer, not the weights. Run `git lfs pull`, or download the file itself.");
  }
  if (trim(start).starts_with("<")) throw refuse("is a web page, not the weights. Download it again.");
  throw refuse("is not a safetensors file or a PyTorch checkpoint. Check the path.");
}

struct Extent {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  StoredTensor* tensor = nullptr;
};

Extent read_entry(const fs::path& path, const std::string& name, const nlohmann::json& entry,
                  StoredTensor& tensor) {
  if (name.size() > longest_tensor_name) refuse_past_limit(path, longest_tensor_name, "bytes in a name");
  const auto is_count = [](const nlohmann::json& value) {
    return value.is_number_unsigned() && value.get<std::uint64_t>() <= INT64_MAX;
  };
  const auto are_counts = [&](const char* key) {
    return entry.contains(key) && entry[key].is_array() && std::ranges::all_of(entry[key], is_count);
  };
  if (!are_counts("shape") || !are_counts("data_offsets") || entry["data_offsets"].size() != 2 ||
      !entry.contains("dtype") || !entry["dtype"].is_string()) {
    refuse_damaged(path, concat("the entry of ", name, " is malformed"));
  }
  if (entry["shape"].size() > most_dimensions) refuse_past_limit(path, most_dimensions, "sides of a tensor");
  tensor.dtype = entry["dtype"];
  tensor.shape = entry["shape"].get<Shape>();
  const Extent extent{entry["data_offsets"][0], entry["data_offsets"][1], &tensor};

  std::uint64_t bits = bits_per_element(tensor.dtype);
  if (bits == 0) refuse_damaged(path, concat(name, " has the unknown type ", tensor.dtype));
  bool overflow = false;
  for (const std::int64_t side : tensor.shape) overflow |= __builtin_mul_overflow(bits, side, &bits);
  if (overflow || bits % 8 != 0 || extent.end < extent.begin || extent.end - extent.begin != bits / 8) {
    refuse_damaged(path, concat("the size of ", name, " does not match its shape"));
  }
  return extent;
}

nlohmann::json parse_header(const fs::path& path, std::string_view text) {
  if (nests_too_deeply(text)) {
    refuse_damaged(path, concat("its header is nested too deeply: the limit is ", deepest_json, " levels"));
  }
  auto header = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!header.is_object()) refuse_damaged(path, "its header is not valid JSON");
  return header;
}

// Widest type first keeps every tensor aligned.
std::vector<const TensorTable::value_type*> in_file_order(const TensorTable& tensors) {
  std::vector<const TensorTable::value_type*> order;
  for (const auto& entry : tensors) order.push_back(&entry);
  std::ranges::stable_sort(order, std::greater{},
                           [](const auto* entry) { return bits_per_element(entry->second.dtype); });
  return order;
}

// With its length in front.
std::string header_text(const nlohmann::json& header) {
  std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text.append((8 - text.size() % 8) % 8, ' ');
  const std::uint64_t size = text.size();
  return concat(as_text(std::as_bytes(std::span(&size, 1))), text);
}

void add_to_fingerprint(Hasher& hasher, const std::string& name, const StoredTensor& tensor, Bytes bytes,
                        const std::function<void(Bytes)>& done_with = {}) {
  hasher.add(name).add(tensor.dtype).add(shape_text(tensor.shape)).add(bytes, done_with);
  if (!tensor.scale) return;
  hasher.add(std::as_bytes(std::span(tensor.scale->factors))).add(concat(tensor.scale->rotation_group));
}

std::string hash_of_tensors(const TensorTable& tensors, std::size_t bytes_each) {
  Hasher hasher;
  for (const auto& [name, tensor] : tensors) {
    // Part by part, since one tensor may be most of a model.
    const auto evict_part = [&file = tensor.file](Bytes part) {
      if (file) file->evict(part);
    };
    const Bytes hashed = tensor.bytes.first(std::min(bytes_each, tensor.bytes.size()));
    add_to_fingerprint(hasher, name, tensor, hashed, evict_part);
    evict_part(tensor.bytes);
  }
  return hasher.hex();
}

}  // namespace

std::uint64_t bits_per_element(const std::string& dtype) {
  static const std::map<std::string, std::uint64_t> widths = {
      {"BOOL", 8},    {"U8", 8},      {"I8", 8},          {"U16", 16},        {"I16", 16},    {"U32", 32},
      {"I32", 32},    {"U64", 64},    {"I64", 64},        {"F16", 16},        {"BF16", 16},   {"F32", 32},
      {"F64", 64},    {"C64", 64},    {"F8_E4M3", 8},     {"F8_E5M2", 8},     {"F8_E8M0", 8}, {"F4", 4},
      {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"F8_E4M3FNUZ", 8}, {"F8_E5M2FNUZ", 8},
  };
  const auto found = widths.find(dtype);
  return found == widths.end() ? 0 : found->second;
}

std::vector<double> StoredTensor::values() const {
  std::vector<double> result(bytes.size() * 8 / std::max<std::uint64_t>(bits_per_element(dtype), 1));
  for (std::size_t index = 0; index < result.size(); ++index) {
    if (dtype == "F16") {
      result[index] = half_value(load_at<std::uint16_t>(bytes, index));
    } else if (dtype == "BF16") {
      result[index] = std::bit_cast<float>(std::uint32_t{load_at<std::uint16_t>(bytes, index)} << 16U);
    } else if (dtype == "F32") {
      result[index] = load_at<float>(bytes, index);
    } else if (dtype == "F64") {
      result[index] = load_at<double>(bytes, index);
    } else if (dtype == "I64") {
      result[index] = static_cast<double>(load_at<std::int64_t>(bytes, index));
    } else if (dtype == "I32") {
      result[index] = load_at<std::int32_t>(bytes, index);
    } else {
      throw InputError("a tensor of type ", dtype, " stands where a plain number is expected.");
    }
  }
  return result;
}

bool starts_like_safetensors(Bytes bytes) {
  // No file is a terabyte long, so the top of the length field is zero. Text never is.
  return bytes.size() > length_field && as_text(bytes)[length_field] == '{' &&
         load_at<std::uint64_t>(bytes, 0) >> 40U == 0;
}

TensorFile read_safetensors(const fs::path& path) { return parse_mapped(path, parse_safetensors); }

TensorFile parse_safetensors(Bytes bytes, const fs::path& path) {
  const std::string_view text = as_text(bytes);
  if (!starts_like_safetensors(bytes)) refuse_other_format(path, text.substr(0, 64));
  const auto header_size = load_at<std::uint64_t>(bytes, 0);
  if (header_size > largest_header) refuse_past_limit(path, largest_header, "bytes in a safetensors header");
  const std::uint64_t data_start = length_field + header_size;
  if (data_start > bytes.size()) refuse_truncated(path, bytes.size(), data_start);

  TensorFile content;
  std::vector<Extent> extents;
  const auto header = parse_header(path, text.substr(length_field, header_size));
  for (const auto& [name, entry] : header.items()) {
    if (name != "__metadata__") {
      extents.push_back(read_entry(path, name, entry, content.tensors[name]));
    } else if (entry.is_object()) {
      for (const auto& [key, value] : entry.items()) {
        content.metadata[key] = value.is_string() ? value.get<std::string>() : value.dump();
      }
    }
  }

  std::ranges::sort(extents, {}, [](const Extent& extent) { return std::pair(extent.begin, extent.end); });
  std::uint64_t covered = 0;
  for (const Extent& extent : extents) {
    if (extent.begin != covered) refuse_damaged(path, "its tensors overlap or leave a gap");
    covered = extent.end;
  }
  if (data_start + covered > bytes.size()) refuse_truncated(path, bytes.size(), data_start + covered);
  if (data_start + covered < bytes.size()) refuse_damaged(path, "stray bytes follow its last tensor");
  for (const Extent& extent : extents) {
    extent.tensor->bytes = bytes.subspan(data_start + extent.begin, extent.end - extent.begin);
  }
  return content;
}

std::vector<Bytes> data_section(const TensorTable& tensors) {
  std::vector<Bytes> pieces;
  for (const auto* entry : in_file_order(tensors)) pieces.push_back(entry->second.bytes);
  return pieces;
}

std::uint64_t byte_count(const StoredTensor& tensor) {
  std::uint64_t count = 1;
  for (const std::int64_t side : tensor.shape) count *= static_cast<std::uint64_t>(side);
  const std::optional<GgufBlock> block = gguf_block(tensor.dtype);
  return block ? count / block->values * block->bytes : count * bits_per_element(tensor.dtype) / 8;
}

namespace {

std::string write_tensor_file(const fs::path& path, const TensorFile& layout, const TensorSource& source,
                              const LateMetadata& late, Sync sync) {
  nlohmann::json header = {{"__metadata__", layout.metadata}};
  std::map<std::string, std::uint64_t> offsets;
  std::uint64_t end = 0;
  for (const auto* entry : in_file_order(layout.tensors)) {
    const auto& [name, tensor] = *entry;
    const std::uint64_t begin = offsets[name] = end;
    end += byte_count(tensor);
    header[name] = {{"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {begin, end}}};
  }
  const std::size_t data_start = header_text(header).size();

  AtomicFile file(path);
  Hasher hasher;
  for (const auto& [name, tensor] : layout.tensors) {
    const Bytes bytes = source(name);
    if (bytes.size() != byte_count(tensor)) throw std::logic_error(name + " does not match its shape");
    add_to_fingerprint(hasher, name, tensor, bytes);
    file.write_at(data_start + offsets.at(name), bytes);
  }
  std::string hash = hasher.hex();
  if (late) header["__metadata__"].update(late(hash));
  const std::string text = header_text(header);
  if (text.size() != data_start) throw std::logic_error("late metadata changed the length of the header");
  file.write_at(0, bytes_of(text));
  file.commit(sync);
  return hash;
}

}  // namespace

std::string stream_safetensors(const fs::path& path, const TensorFile& layout, const TensorSource& source,
                               const LateMetadata& late) {
  return write_tensor_file(path, layout, source, late, Sync::yes);
}

void write_safetensors_unsynced(const fs::path& path, const TensorFile& content) {
  write_tensor_file(
      path, content, [&](const std::string& name) { return content.tensors.at(name).bytes; }, {}, Sync::no);
}

void write_safetensors(const fs::path& path, const TensorFile& content) {
  stream_safetensors(path, content, [&](const std::string& name) { return content.tensors.at(name).bytes; });
}

TensorTable tensors_under(const TensorTable& tensors, const std::string& prefix) {
  TensorTable part;
  for (auto at = tensors.lower_bound(prefix); at != tensors.end() && at->first.starts_with(prefix); ++at) {
    part.emplace(at->first.substr(prefix.size()), at->second);
  }
  return part;
}

bool has_prefix(const TensorTable& tensors, const std::string& prefix) {
  const auto at = tensors.lower_bound(prefix);
  return at != tensors.end() && at->first.starts_with(prefix);
}

std::string fingerprint(const TensorTable& tensors) { return hash_of_tensors(tensors, SIZE_MAX); }

std::string fingerprint(const TensorTable& tensors, std::size_t bytes_each) {
  TensorTable stored = tensors;
  for (const auto& [name, tensor] : tensors) {
    if (!tensor.scale || tensor.scale->rotation_group != 0) continue;
    stored[name].scale = nullptr;
    const std::string layer = name.substr(0, name.rfind('.') + 1);
    for (const auto& [ending, companion] : tensor.scale->companions)
      stored[ending == scaled_fp8_marker ? ending : layer + ending] = companion;
  }
  return hash_of_tensors(stored, bytes_each);
}

bool has_scales(const TensorTable& tensors) {
  return std::ranges::any_of(tensors, [](const auto& entry) { return entry.second.scale != nullptr; });
}

void evict(const TensorTable& tensors) {
  for (const auto& [name, tensor] : tensors) {
    if (tensor.file) tensor.file->evict(tensor.bytes);
  }
}

std::string shape_text(const Shape& shape) { return concat("[", join(shape, ", "), "]"); }

}  // namespace halftune
