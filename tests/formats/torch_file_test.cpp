#include <rapidcheck/gtest.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "formats/pickled/pickle.h"
#include "formats/tensor_file.h"
#include "tests/support/mutation.h"
#include "tests/support/parser_promises.h"
#include "tests/support/test_files.h"

// Files from the real torch.save are in tests/cli/test_pickled_models.py. These are ones that it cannot
// write.
namespace halftune {
namespace {

template <typename Number>
std::string raw(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string pickled(const std::string& text) { return "X" + raw<std::uint32_t>(text.size()) + text; }
std::string pickled(std::int64_t number) { return "\x8a\x08" + raw(number); }

std::string pickled(const Shape& numbers) {
  std::string tuple = "(";
  for (const std::int64_t number : numbers) tuple += pickled(number);
  return tuple + "t";
}

// The one storage holds 0, 1, 2, ...
constexpr std::int64_t storage_size = 256;

std::string storage_bytes() {
  std::string bytes;
  for (std::int32_t value = 0; value < storage_size; ++value) bytes += raw(value);
  return bytes;
}

std::string pickled_view(std::int64_t offset, const Shape& shape, const Shape& strides) {
  return concat("ctorch._utils\n_rebuild_tensor_v2\n((", pickled("storage"), "ctorch\nIntStorage\n",
                pickled("0"), pickled("cpu"), pickled(storage_size), "tQ", pickled(offset), pickled(shape),
                pickled(strides), "\x89NtR");
}

std::string dict_of(const std::string& key, const std::string& value) {
  return "}" + pickled(key) + value + "s";
}
std::string whole_pickle(const std::string& body) { return "\x80\x02" + body + "."; }

std::string legacy_file(const std::string& body) {
  return whole_pickle("\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19") + whole_pickle(pickled(1001)) +
         whole_pickle("}") + whole_pickle(body) + whole_pickle("]" + pickled("0") + "a") + raw(storage_size) +
         storage_bytes();
}

std::string zipped_file(const std::string& body) {
  std::string files;
  std::string directory;
  for (const auto& [name, content] : {std::pair<std::string, std::string>{"a/data.pkl", whole_pickle(body)},
                                      {"a/data/0", storage_bytes()}}) {
    const std::string size = raw<std::uint32_t>(content.size());
    const std::string fields = concat(std::string(14, '\0'), size, size, raw<std::uint32_t>(name.size()));
    directory += concat("PK\x01\x02", std::string(2, '\0'), fields, std::string(10, '\0'),
                        raw<std::uint32_t>(files.size()), name);
    files += concat("PK\x03\x04", fields, name, content);
  }
  return concat(files, directory, "PK\x05\x06", raw<std::uint32_t>(0), raw<std::uint16_t>(2),
                raw<std::uint16_t>(2), raw<std::uint32_t>(directory.size()), raw<std::uint32_t>(files.size()),
                raw<std::uint16_t>(0));
}

std::string copies(const std::string& part, std::size_t count) {
  std::string all;
  while (count-- > 0) all += part;
  return all;
}

std::vector<double> places_in(std::int64_t offset, const Shape& shape, const Shape& strides) {
  std::vector<double> places = {static_cast<double>(offset)};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    for (const double place : std::exchange(places, {})) {
      for (std::int64_t index = 0; index < shape[axis]; ++index) {
        places.push_back(place + static_cast<double>(index * strides[axis]));
      }
    }
  }
  return places;
}

RC_GTEST_PROP(TorchFile, AnyViewHasTheValuesThatItsStridesPointAt, (bool zipped)) {
  const auto numbers = [](std::size_t count, std::int64_t end) {
    return *rc::gen::container<Shape>(count, rc::gen::resize(100, rc::gen::inRange<std::int64_t>(0, end)));
  };
  const Shape shape = numbers(numbers(1, 5)[0], 5);
  const Shape strides = numbers(shape.size(), 13);
  const std::int64_t offset = numbers(1, 100)[0];
  const std::string body = dict_of("a", pickled_view(offset, shape, strides));
  const std::string file = zipped ? zipped_file(body) : legacy_file(body);
  const StoredTensor tensor = parse_torch_file(bytes_of(file), "input").tensors.at("a");
  RC_ASSERT(tensor.shape == shape);
  RC_ASSERT(tensor.values() == places_in(offset, shape, strides));
}

RC_GTEST_PROP(TorchFile, AnyDamageIsReadOrRefusedCleanly, (bool zipped)) {
  const std::string body = dict_of("state_dict", dict_of("a", pickled_view(3, {2, 3}, {1, 2})));
  const std::string file = mutated(zipped ? zipped_file(body) : legacy_file(body));
  RC_ASSERT(reads_soundly_or_refuses(parse_torch_file, bytes_of(file)));
}

RC_GTEST_PROP(TorchFile, AnyDamageToThePickleIsReadOrRefusedCleanly, ()) {
  const std::string file = zipped_file(mutated(dict_of("a", pickled_view(3, {2, 3}, {1, 2}))));
  RC_ASSERT(reads_soundly_or_refuses(parse_torch_file, bytes_of(file)));
}

TEST(TorchFile, ContiguousTensorsAreMappedAndCopiesSurviveEviction) {
  const ScratchFolder folder;
  const std::string body =
      dict_of("row", pickled_view(4, {1, 2}, {99, 1})) + pickled("column") + pickled_view(4, {2}, {8}) + "s";
  const TensorTable tensors = read_tensor_file(folder.write("any name", zipped_file(body))).tensors;
  evict(tensors);
  EXPECT_TRUE(lies_within(tensors.at("row").bytes, tensors.at("row").file->bytes()));
  EXPECT_THAT(tensors.at("row").values(), testing::ElementsAre(4, 5));
  EXPECT_THAT(tensors.at("column").values(), testing::ElementsAre(4, 12));
}

TEST(TorchFile, ADictionaryMayHoldItself) {
  const std::string file =
      legacy_file(dict_of("a", pickled_view(0, {}, {})) + "q\x01" + pickled("self") + "h\x01s");
  EXPECT_EQ(parse_torch_file(bytes_of(file), "input").tensors.size(), 1);
}

TEST(TorchFile, ASafetensorsFileThatStartsLikeAPickleIsStillOne) {
  const ScratchFolder folder;
  const std::string header = R"({"__metadata__":{"a":"b"}})";
  const fs::path path =
      folder.write("file.ckpt", raw<std::uint64_t>(0x280) + header + std::string(0x280 - header.size(), ' '));
  EXPECT_EQ(read_tensor_file(path).metadata.at("a"), "b");
}

TEST(TorchFile, SaysWhatIsWrongOrPastALimit) {
  const auto holding = [](const std::string& value) { return zipped_file(dict_of("a", value)); };
  const std::string sound = dict_of("a", pickled_view(0, {2}, {1}));
  for (const auto& [content, words] : std::vector<std::pair<std::string, std::string>>{
           {zipped_file(sound).substr(0, 900), "is truncated"},
           {legacy_file(sound).substr(0, 900), "is truncated"},
           {whole_pickle("}"), "a pickle that torch.save did not write"},
           {replace_all(zipped_file(sound), "data.pkl", "data.png"), "a zip archive that"},
           {replace_all(zipped_file(sound), "a/data/0", "a/data/1"), "the values of a are missing"},
           {replace_all(zipped_file(sound), "IntStorage", "OddStorage"), "type that cannot be read"},
           {holding("N"), "holds no dictionary of tensors"},
           {holding(pickled_view(255, {2}, {1})), "does not fit its storage"},
           {holding(pickled_view(5, {2}, {-1})), "does not fit its storage"},
           {holding(pickled_view(0, {5}, {1LL << 62})), "does not fit its storage"},
           {holding(pickled_view(0, {1LL << 40}, {0})), "more than twice its size"},
           {holding(pickled_view(0, Shape(65, 1), Shape(65, 1))), "limit of 64 sides"},
           {holding("h\x07"), "never stored"},
           {holding(copies("(", deepest_pickle + 1)), "levels of nesting"},
           {holding(copies("2", largest_pickle_stack)), "pickle's stack"},
           {holding("r" + raw<std::uint32_t>(largest_pickle_memo)), "pickle's memo"},
           {holding(copies("20", most_pickle_instructions / 2)), "instructions"},
           {zipped_file(copies("}" + pickled("a"), 50'000) + "N" + copies("s", 50'000)), "bytes in a name"},
           {holding("N" + copies("\x85", 200'000)), "holds no dictionary of tensors"}}) {
    const Bytes bytes = bytes_of(content);
    EXPECT_THAT([&] { parse_torch_file(bytes, "input"); }, refuses_with(words));
  }
}

}  // namespace
}  // namespace halftune
