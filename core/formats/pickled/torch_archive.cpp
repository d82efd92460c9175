#include "formats/pickled/torch_archive.h"

#include <algorithm>

#include "formats/tensor_parsers.h"

namespace halftune {
namespace {

constexpr std::string_view zip_start = "PK\x03\x04";

[[noreturn]] void refuse_as_not_saved_by_torch(const fs::path& path, const char* what, const char* remedy) {
  throw InputError(path.string(), ": is ", what, " that torch.save did not write. ", remedy);
}

TorchArchive open_zipped(Bytes bytes, const fs::path& path) {
  const auto entries = list_zip(bytes, path);
  // Everything lies in one folder, which is named after the file as it was first saved.
  const auto pickled = std::ranges::find_if(entries, [](const auto& entry) {
    return entry.first.ends_with("/data.pkl") && std::ranges::count(entry.first, '/') == 1;
  });
  if (pickled == entries.end()) {
    refuse_as_not_saved_by_torch(path, "a zip archive", "Unpack it, and name the file inside.");
  }
  const auto content = [&](const ZipEntry& entry) {
    if (!entry.encoded) return entry.bytes;
    throw InputError(path.string(),
                     ": is a compressed or encrypted checkpoint, which cannot be read in place. ",
                     "Use the file as torch.save wrote it, or a .safetensors copy.");
  };
  ByteReader reader(content(pickled->second), path);
  TorchArchive archive{read_pickle(reader)};
  const std::string_view folder = pickled->first.substr(0, pickled->first.find('/') + 1);
  for (const auto& [whole_name, entry] : entries) {
    if (!whole_name.starts_with(folder)) continue;
    const std::string_view name = whole_name.substr(folder.size());
    if (name.starts_with("data/")) archive.storages[name.substr(5)] = content(entry);
    if (name == "byteorder" && as_text(content(entry)) != "little") {
      throw InputError(path.string(), ": was saved on a big-endian machine. Use a .safetensors copy.");
    }
  }
  return archive;
}

// Five pickles, the fourth being the content and the fifth the order of the storages that follow.
TorchArchive open_legacy(Bytes bytes, const fs::path& path) {
  constexpr std::string_view magic_number = "\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
  ByteReader reader(bytes, path);
  if (const Pickle first = read_pickle(reader); first[first.root].text != magic_number) {
    refuse_as_not_saved_by_torch(path, "a pickle", "Name a model's weights.");
  }
  read_pickle(reader);  // the format's version
  read_pickle(reader);  // the machine that wrote it; storages are little-endian on any
  TorchArchive archive{read_pickle(reader)};

  std::map<std::string_view, std::uint64_t> element_bytes;
  for (const PickleValue& value : archive.pickle.values) {
    if (const auto storage = storage_reference(archive.pickle, value)) {
      element_bytes[storage->key] = storage->element_bytes;
    }
  }
  const Pickle order = read_pickle(reader);
  for (const PickleId id : order[order.root].items) {
    const auto width = element_bytes.extract(order[id].text);
    std::uint64_t size = 0;
    if (!width || width.mapped() == 0 ||
        __builtin_mul_overflow(reader.number<std::uint64_t>(), width.mapped(), &size)) {
      refuse_damaged(path, "the size of one of its storages cannot be told");
    }
    archive.storages[width.key()] = reader.take(size);
  }
  return archive;
}

}  // namespace

std::optional<StorageReference> storage_reference(const Pickle& pickle, const PickleValue& value) {
  static const std::map<std::string_view, std::string> dtypes = {
      {"HalfStorage", "F16"},   {"BFloat16Storage", "BF16"},   {"FloatStorage", "F32"},
      {"DoubleStorage", "F64"}, {"LongStorage", "I64"},        {"IntStorage", "I32"},
      {"ShortStorage", "I16"},  {"CharStorage", "I8"},         {"ByteStorage", "U8"},
      {"BoolStorage", "BOOL"},  {"ComplexFloatStorage", "C64"}};
  if (value.kind != PickleValue::Kind::persistent) return std::nullopt;
  // ("storage", class, key, device, count), and a sixth that PyTorch has left empty since 0.4
  const PickleValue& id = pickle[value.first];
  const std::string_view key = pickle.item(id, 2).text;
  if (pickle.item(id, 0).text != "storage" || key.size() > longest_tensor_name ||
      pickle.item(id, 5).kind != PickleValue::Kind::none) {
    return std::nullopt;
  }
  const PickleValue& type = pickle.item(id, 1);
  if (pickle.name_in("torch.storage", type) == "UntypedStorage") return StorageReference{key, "U8", 1};
  const auto known = dtypes.find(pickle.name_in("torch", type));
  if (known == dtypes.end()) return StorageReference{key};
  return StorageReference{key, known->second, bits_per_element(known->second) / 8};
}

bool starts_like_torch_file(Bytes bytes) {
  const std::string_view text = as_text(bytes);
  return text.starts_with(zip_start) ||
         (text.size() > 1 && text[0] == '\x80' && text[1] >= 2 && text[1] <= 5);
}

TorchArchive open_torch_archive(Bytes bytes, const fs::path& path) {
  return as_text(bytes).starts_with(zip_start) ? open_zipped(bytes, path) : open_legacy(bytes, path);
}

}  // namespace halftune
