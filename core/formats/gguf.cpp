#include "formats/gguf.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "formats/byte_reader.h"
#include "formats/tensor_parsers.h"

namespace halftune {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint32_t gguf_version = 3;
constexpr std::uint32_t gguf_array = 9;
constexpr std::size_t gguf_alignment = 32;

struct GgufType {
  std::uint32_t id;
  std::string_view name;
  GgufBlock block;  // empty for a type that is known only to be refused by name
};

constexpr auto gguf_types = std::to_array<GgufType>({
    {0, "F32", {1, 4}},
    {1, "F16", {1, 2}},
    {30, "BF16", {1, 2}},
    {2, "Q4_0", {32, 18}},
    {3, "Q4_1", {32, 20}},
    {6, "Q5_0", {32, 22}},
    {7, "Q5_1", {32, 24}},
    {8, "Q8_0", {32, 34}},
    {10, "Q2_K", {256, 84}},
    {11, "Q3_K", {256, 110}},
    {12, "Q4_K", {256, 144}},
    {13, "Q5_K", {256, 176}},
    {14, "Q6_K", {256, 210}},
    {9, "Q8_1"},
    {15, "Q8_K"},
    {16, "IQ2_XXS"},
    {17, "IQ2_XS"},
    {18, "IQ3_XXS"},
    {19, "IQ1_S"},
    {20, "IQ4_NL"},
    {21, "IQ3_S"},
    {22, "IQ2_S"},
    {23, "IQ4_XS"},
    {24, "I8"},
    {25, "I16"},
    {26, "I32"},
    {27, "I64"},
    {28, "F64"},
    {29, "IQ1_M"},
    {34, "TQ1_0"},
    {35, "TQ2_0"},
    {39, "MXFP4"},
    {40, "NVFP4"},
    {41, "Q1_0"},
});

std::size_t gguf_aligned(std::size_t size, std::size_t alignment = gguf_alignment) {
  return (size + alignment - 1) / alignment * alignment;
}

constexpr std::uint32_t gguf_value_type(std::uint32_t) { return 4; }
constexpr std::uint32_t gguf_value_type(std::int32_t) { return 5; }
constexpr std::uint32_t gguf_value_type(float) { return 6; }
constexpr std::uint32_t gguf_value_type(bool) { return 7; }
constexpr std::uint32_t gguf_value_type(std::string_view) { return 8; }
template <typename Item>
constexpr std::uint32_t gguf_value_type(const std::vector<Item>&) {
  return gguf_array;
}

template <typename Number>
void put_gguf(std::string& file, Number number) {
  file.append(std::bit_cast<std::array<char, sizeof(Number)>>(number).data(), sizeof(Number));
}

void put_gguf(std::string& file, const std::string& text) {
  put_gguf<std::uint64_t>(file, text.size());
  file += text;
}

template <typename Item>
void put_gguf(std::string& file, const std::vector<Item>& items) {
  put_gguf(file, gguf_value_type(Item()));
  put_gguf<std::uint64_t>(file, items.size());
  for (const Item& item : items) put_gguf(file, item);
}

std::string take_gguf_text(ByteReader& reader) {
  return std::string(reader.text(reader.number<std::uint64_t>()));
}

template <typename Number>
std::string take_gguf_number(ByteReader& reader) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), reader.number<Number>()).ptr};
}

std::string take_gguf_truth(ByteReader& reader) {
  return reader.number<std::uint8_t>() != 0 ? "true" : "false";
}

std::string take_gguf_scalar(ByteReader& reader, std::uint32_t type) {
  constexpr std::array<std::string (*)(ByteReader&), 13> by_type = {take_gguf_number<std::uint8_t>,
                                                                    take_gguf_number<std::int8_t>,
                                                                    take_gguf_number<std::uint16_t>,
                                                                    take_gguf_number<std::int16_t>,
                                                                    take_gguf_number<std::uint32_t>,
                                                                    take_gguf_number<std::int32_t>,
                                                                    take_gguf_number<float>,
                                                                    take_gguf_truth,
                                                                    take_gguf_text,
                                                                    nullptr,
                                                                    take_gguf_number<std::uint64_t>,
                                                                    take_gguf_number<std::int64_t>,
                                                                    take_gguf_number<double>};
  if (type >= by_type.size() || type == gguf_array)
    refuse_damaged(reader.path(), concat("its metadata has a value of the unexpected type ", type));
  return by_type.at(type)(reader);
}

std::int64_t gguf_count(const std::string& text, const fs::path& path) {
  std::int64_t count = -1;
  std::from_chars(text.data(), text.data() + text.size(), count);
  if (count < 0) refuse_damaged(path, "its metadata has something else in place of a size");
  return count;
}

// Returns the shapes that ComfyUI-GGUF notes for the tensors that it reshapes to fill whole blocks.
std::map<std::string, Shape> take_gguf_metadata(ByteReader& reader, Metadata& metadata) {
  constexpr std::string_view shape_key = "comfy.gguf.orig_shape.";
  std::map<std::string, Shape> shapes;
  for (auto entries = reader.number<std::uint64_t>(); entries > 0; --entries) {
    const std::string key = take_gguf_text(reader);
    if (const auto type = reader.number<std::uint32_t>(); type != gguf_array) {
      metadata[key] = take_gguf_scalar(reader, type);
      continue;
    }
    const auto type = reader.number<std::uint32_t>();
    for (auto items = reader.number<std::uint64_t>(); items > 0; --items) {
      const std::string item = take_gguf_scalar(reader, type);
      if (!key.starts_with(shape_key)) continue;
      Shape& shape = shapes[key.substr(shape_key.size())];
      if (shape.size() == most_dimensions)
        refuse_past_limit(reader.path(), most_dimensions, "sides of a tensor");
      shape.push_back(gguf_count(item, reader.path()));
    }
  }
  return shapes;
}

// Negative if there are more than any file holds.
std::int64_t gguf_value_count(const Shape& shape) {
  std::int64_t count = 1;
  for (const std::int64_t side : shape) {
    if (side < 0 || __builtin_mul_overflow(count, side, &count) || count > INT64_MAX / 64) return -1;
  }
  return count;
}

StoredTensor take_gguf_layout(ByteReader& reader, const std::string& name) {
  StoredTensor tensor;
  const auto sides = reader.number<std::uint32_t>();
  if (sides > most_dimensions) refuse_past_limit(reader.path(), most_dimensions, "sides of a tensor");
  tensor.shape.resize(sides);
  for (std::int64_t& size : std::views::reverse(tensor.shape)) size = reader.number<std::int64_t>();
  const auto id = reader.number<std::uint32_t>();
  const auto* type = std::ranges::find(gguf_types, id, &GgufType::id);
  tensor.dtype = type == gguf_types.end() ? concat("number ", id) : std::string(type->name);
  if (type == gguf_types.end() || type->block.values == 0) {
    throw InputError(reader.path().string(), ": the tensor ", name, " is of GGUF's type ", tensor.dtype,
                     ", which is not supported. Use a Q8_0, Q4_0, Q4_1, Q5_0, Q5_1 or Q2_K to Q6_K file.");
  }
  if (const std::int64_t count = gguf_value_count(tensor.shape); count < 0 || count % type->block.values != 0)
    refuse_damaged(reader.path(), concat("the shape of ", name, " does not suit its type"));
  return tensor;
}

}  // namespace

std::optional<GgufBlock> gguf_block(std::string_view dtype) {
  const auto* type = std::ranges::find(gguf_types, dtype, &GgufType::name);
  return type != gguf_types.end() && type->block.values > 1 ? std::optional(type->block) : std::nullopt;
}

std::uint32_t gguf_type_id(std::string_view dtype) {
  return std::ranges::find(gguf_types, dtype, &GgufType::name)->id;
}

bool starts_like_gguf(Bytes bytes) { return as_text(bytes).starts_with("GGUF"); }

TensorFile parse_gguf(Bytes bytes, const fs::path& path) {
  if (!starts_like_gguf(bytes)) throw InputError(path.string(), ": is not a GGUF file. Check the path.");
  ByteReader reader = ByteReader(bytes, path).ahead(4);
  // The two differ only in that the later may be big-endian, which then shows in this number.
  if (const auto version = reader.number<std::uint32_t>(); version != 2 && version != gguf_version) {
    throw InputError(path.string(), ": is of GGUF version ", version,
                     ", and only versions 2 and 3 can be read. Use another file.");
  }
  TensorFile content;
  auto tensors = reader.number<std::uint64_t>();
  const std::map<std::string, Shape> true_shapes = take_gguf_metadata(reader, content.metadata);
  const auto stated = [&](const std::string& key, std::int64_t usual) {
    return content.metadata.contains(key) ? gguf_count(content.metadata.at(key), path) : usual;
  };
  if (stated("split.count", 1) > 1) {
    throw InputError(path.string(),
                     ": is one part of a split GGUF file. Join them with llama-gguf-split --merge.");
  }
  const auto alignment = static_cast<std::size_t>(stated("general.alignment", gguf_alignment));
  if (!std::has_single_bit(alignment)) refuse_damaged(path, "its alignment is no power of two");

  std::map<std::string, std::uint64_t> offsets;
  std::uint64_t end = 0;
  for (; tensors > 0; --tensors) {
    const std::string name = take_gguf_text(reader);
    if (name.size() > longest_tensor_name) refuse_past_limit(path, longest_tensor_name, "bytes in a name");
    if (offsets.contains(name)) refuse_damaged(path, concat("it holds ", name, " twice"));
    StoredTensor& tensor = content.tensors[name] = take_gguf_layout(reader, name);
    if (const auto shape = true_shapes.find(name); shape != true_shapes.end()) {
      if (gguf_value_count(shape->second) != gguf_value_count(tensor.shape))
        refuse_damaged(path, concat("the size of ", name, " does not match its shape"));
      tensor.shape = shape->second;
    }
    const std::uint64_t offset = offsets[name] = reader.number<std::uint64_t>();
    if (offset > INT64_MAX / 2) refuse_damaged(path, concat("the entry of ", name, " is malformed"));
    end = std::max(end, offset + byte_count(tensor));
  }
  const std::size_t data_start = gguf_aligned(bytes.size() - reader.rest().size(), alignment);
  if (!offsets.empty() && data_start + end > bytes.size())
    refuse_truncated(path, bytes.size(), data_start + end);
  for (auto& [name, tensor] : content.tensors)
    tensor.bytes = bytes.subspan(data_start + offsets[name], byte_count(tensor));
  return content;
}

GgufLayout gguf_layout(const GgufMetadata& metadata, const TensorTable& tensors) {
  GgufLayout layout{.header = "GGUF"};
  std::string& header = layout.header;
  put_gguf(header, gguf_version);
  put_gguf<std::uint64_t>(header, tensors.size());
  put_gguf<std::uint64_t>(header, metadata.size());
  for (const auto& [key, value] : metadata) {
    put_gguf(header, key);
    const auto put_typed = [&](const auto& held) {
      put_gguf(header, gguf_value_type(held));
      put_gguf(header, held);
    };
    std::visit(put_typed, value);
  }
  for (const auto& [name, tensor] : tensors) {
    put_gguf(header, name);
    put_gguf(header, static_cast<std::uint32_t>(tensor.shape.size()));
    // The fastest axis comes first.
    for (const std::int64_t size : std::views::reverse(tensor.shape)) put_gguf(header, size);
    put_gguf(header, gguf_type_id(tensor.dtype));
    put_gguf(header, layout.offsets[name] = layout.size);
    layout.size += gguf_aligned(byte_count(tensor));
  }
  header.resize(gguf_aligned(header.size()));
  for (auto& [name, offset] : layout.offsets) offset += header.size();
  layout.size += header.size();
  return layout;
}

std::string gguf_bytes(const GgufMetadata& metadata, const TensorTable& tensors) {
  const GgufLayout layout = gguf_layout(metadata, tensors);
  std::string file = layout.header;
  file.resize(layout.size);
  for (const auto& [name, tensor] : tensors)
    file.replace(layout.offsets.at(name), tensor.bytes.size(), as_text(tensor.bytes));
  return file;
}

TensorFile read_gguf(const fs::path& path) { return parse_mapped(path, parse_gguf); }

std::set<std::string> gguf_dtypes(const fs::path& path) {
  const TensorFile file = read_gguf(path);
  std::set<std::string> dtypes;
  for (const auto& [name, tensor] : file.tensors) dtypes.insert(tensor.dtype);
  return dtypes;
}

}  // namespace halftune
