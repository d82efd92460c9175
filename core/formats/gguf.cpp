#include "formats/gguf.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "formats/byte_reader.h"

namespace halftune {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::uint32_t gguf_version = 3;
constexpr std::uint32_t gguf_float = 6;
constexpr std::uint32_t gguf_string = 8;

std::map<std::string, std::uint32_t> gguf_tensor_types() { return {{"F32", 0}, {"F16", 1}, {"BF16", 30}}; }

std::size_t gguf_aligned(std::size_t size) {
  constexpr std::size_t alignment = 32;
  return (size + alignment - 1) / alignment * alignment;
}

template <typename Number>
void put_number(std::string& file, Number number) {
  file.append(std::bit_cast<std::array<char, sizeof(Number)>>(number).data(), sizeof(Number));
}

void put_text(std::string& file, const std::string& text) {
  put_number<std::uint64_t>(file, text.size());
  file += text;
}

}  // namespace

std::string gguf_bytes(const GgufMetadata& metadata, const TensorTable& tensors) {
  std::string file = "GGUF";
  put_number(file, gguf_version);
  put_number<std::uint64_t>(file, tensors.size());
  put_number<std::uint64_t>(file, metadata.size());
  for (const auto& [key, value] : metadata) {
    put_text(file, key);
    const auto* text = std::get_if<std::string>(&value);
    put_number(file, text != nullptr ? gguf_string : gguf_float);
    text != nullptr ? put_text(file, *text) : put_number(file, std::get<float>(value));
  }
  for (std::uint64_t offset = 0; const auto& [name, tensor] : tensors) {
    put_text(file, name);
    put_number(file, static_cast<std::uint32_t>(tensor.shape.size()));
    // The fastest axis comes first.
    for (const std::int64_t size : std::views::reverse(tensor.shape)) put_number(file, size);
    put_number(file, gguf_tensor_types().at(tensor.dtype));
    put_number(file, offset);
    offset += gguf_aligned(tensor.bytes.size());
  }
  for (const auto& [name, tensor] : tensors) {
    file.resize(gguf_aligned(file.size()));
    file.append(reinterpret_cast<const char*>(tensor.bytes.data()), tensor.bytes.size());
  }
  file.resize(gguf_aligned(file.size()));
  return file;
}

std::set<std::string> gguf_dtypes(const fs::path& path) {
  const MappedFile file(path);
  ByteReader reader(file.bytes(), path);
  const auto require = [&](bool sound) {
    if (!sound)
      throw InputError(path.string(), ": is damaged, or is no GGUF adapter of Halftune's. Use another step.");
  };
  const auto skip_text = [&] { reader.take(reader.number<std::uint64_t>()); };
  require(reader.text(4) == "GGUF" && reader.number<std::uint32_t>() == gguf_version);
  auto tensors = reader.number<std::uint64_t>();
  for (auto entries = reader.number<std::uint64_t>(); entries > 0; --entries) {
    skip_text();
    const auto type = reader.number<std::uint32_t>();
    require(type == gguf_string || type == gguf_float);
    reader.take(type == gguf_string ? reader.number<std::uint64_t>() : sizeof(float));
  }
  const auto types = gguf_tensor_types();
  std::set<std::string> dtypes;
  for (; tensors > 0; --tensors) {
    skip_text();
    reader.take(reader.number<std::uint32_t>() * sizeof(std::int64_t));
    const auto type =
        std::ranges::find(types, reader.number<std::uint32_t>(), [](const auto& at) { return at.second; });
    require(type != types.end());
    dtypes.insert(type->first);
    reader.take(sizeof(std::uint64_t));  // the offset
  }
  return dtypes;
}

}  // namespace halftune
