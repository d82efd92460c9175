#include "formats/safetensors.h"

#include <rapidcheck/gtest.h>

#include <fstream>

#include "base/host_memory.h"
#include "families/stable_diffusion/files/names.h"
#include "formats/vae_names.h"
#include "tests/support/mutation.h"
#include "tests/support/parser_promises.h"
#include "tests/support/test_files.h"

namespace halftune {
namespace {

std::string file_with(const std::string& header, std::size_t data_bytes) {
  const std::uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header +
         std::string(data_bytes, '\0');
}

std::string header_entry(const std::string& name, const std::string& shape, const std::string& offsets) {
  return concat('"', name, R"(":{"dtype":"F16","shape":)", shape, R"(,"data_offsets":)", offsets, "}");
}

TEST(Safetensors, WhatIsWrittenReadsBackAligned) {
  const ScratchFolder folder;
  const std::array<std::uint16_t, 3> halves = {0x3c00, 0xc100, 0x0001};
  const float single = 0.25;
  write_safetensors(folder / "file", {{{"a", {"F16", {3}, std::as_bytes(std::span(halves))}},
                                       {"b", {"F32", {}, std::as_bytes(std::span(&single, 1))}},
                                       {"v_pred", {"F32", {0}, {}}}},
                                      {{"title", "犬"}}});
  const TensorFile file = read_safetensors(folder / "file");
  EXPECT_THAT(file.tensors.at("a").values(), testing::ElementsAre(1, -2.5, 0x1p-24));
  EXPECT_THAT(file.tensors.at("b").values(), testing::ElementsAre(0.25));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(file.tensors.at("b").bytes.data()) % sizeof single, 0);
  EXPECT_EQ(file.tensors.at("v_pred").shape, Shape{0});
  EXPECT_EQ(file.metadata.at("title"), "犬");
}

TEST(Safetensors, AStreamIsAskedOnceInTheOrderOfNamesAndMayStateItsFingerprint) {
  const ScratchFolder folder;
  std::string asked;
  std::string bytes;
  const TensorFile layout{{{"a", {"U8", {3}}}, {"b", {"F32", {2}}}, {"c", {"F16", {1}}}},
                          {{"sum", fingerprint({})}, {"title", "kept"}}};
  const auto source = [&](const std::string& name) {
    asked += name;
    return bytes_of(bytes.assign(byte_count(layout.tensors.at(name)), name.front()));
  };
  const std::string written = stream_safetensors(
      folder / "file", layout, source, [](const std::string& sum) { return Metadata{{"sum", sum}}; });
  const TensorFile file = read_safetensors(folder / "file");
  EXPECT_EQ(asked, "abc");
  EXPECT_TRUE(read_file(folder / "file").ends_with("bbbbbbbbccaaa"));
  EXPECT_EQ(written, fingerprint(file.tensors));
  EXPECT_EQ(file.metadata, (Metadata{{"sum", written}, {"title", "kept"}}));

  const auto failing = [&](const std::string& name) {
    if (name == "c") throw RunError("gone");
    return source(name);
  };
  EXPECT_THROW(stream_safetensors(folder / "file", layout, failing), RunError);
  EXPECT_EQ(read_safetensors(folder / "file").metadata, file.metadata);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(Safetensors, ALargeTensorIsNeverResidentWhileItIsHashed) {
  const ScratchFolder folder;
  const std::string bytes((160 << 20) + 5, 'x');
  const TensorTable tensors = {{"table", {"U8", {std::ssize(bytes)}, bytes_of(bytes)}}};
  write_safetensors_unsynced(folder / "file", {tensors});
  const TensorFile file = read_safetensors(folder / "file");
  std::ofstream("/proc/self/clear_refs") << 5;  // resets the peak
  const std::int64_t before = peak_resident_bytes();
  EXPECT_EQ(fingerprint(file.tensors), fingerprint(tensors));
  EXPECT_LT(peak_resident_bytes() - before, 48 << 20);
}

TEST(Safetensors, SaysWhatIsWrongWithAFile) {
  const ScratchFolder folder;
  const std::string sound = header_entry("a", "[2]", "[0,4]");
  for (const auto& [content, words] : std::vector<std::pair<std::string, std::string>>{
           {"", "is empty"},
           {"PK\x03\x04 and so on", "pickled checkpoint"},
           {"<!DOCTYPE html>", "web page"},
           {"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"},
           {file_with("{" + sound + "}", 3), "truncated"},
           {file_with("{" + sound + "}", 4).substr(0, 20), "truncated"},
           {file_with("{" + sound + "}", 5), "stray bytes"},
           {file_with("{" + sound + "," + header_entry("b", "[2]", "[2,6]") + "}", 6), "overlap"},
           {file_with("{" + header_entry("a", "[3]", "[0,4]") + "}", 4), "does not match its shape"},
           {file_with("{" + header_entry("a", "[4294967296,4294967296]", "[0,0]") + "}", 0),
            "does not match"},
           {file_with("{" + header_entry("a", "[-2]", "[0,4]") + "}", 4), "malformed"},
           {std::string("\0\0\0\x10\0\0\0\0{}", 10), "limit of 100000000 bytes"},
           {file_with("{" + header_entry("a", "[" + join(Shape(65, 1), ",") + "]", "[0,2]") + "}", 2),
            "limit of 64 sides"},
           {file_with("{" + header_entry(std::string(1025, '.'), "[]", "[0,2]") + "}", 2), "bytes in a name"},
           {file_with(R"({"a":7})", 0), "malformed"},
           {file_with(R"({"a":)" + std::string(100000, '['), 0), "nested too deeply"}}) {
    const fs::path path = folder.write("file", content);
    EXPECT_THAT([&] { read_safetensors(path); }, refuses_with(words));
  }
}

TEST(Safetensors, ReadsAHeaderOfVeryManyTensors) {
  std::vector<std::string> entries(30'000);
  for (std::size_t index = 0; index < entries.size(); ++index) {
    entries[index] = header_entry(std::to_string(index), "[0]", "[0,0]");
  }
  const std::string file = file_with("{" + join(entries, ",") + "}", 0);
  EXPECT_EQ(parse_safetensors(bytes_of(file), "input").tensors.size(), entries.size());
}

RC_GTEST_PROP(Safetensors, AnyDamageIsReadOrRefusedCleanly, (bool keeps_length_true)) {
  const std::string header =
      "{" + header_entry("a", "[2,3]", "[0,12]") + "," + header_entry("b", "[]", "[12,14]") + "}";
  const std::string file =
      keeps_length_true ? file_with(mutated(header), 14) : mutated(file_with(header, 14));
  RC_ASSERT(reads_soundly_or_refuses(parse_safetensors, bytes_of(file)));
}

TEST(KeyDialects, RefuseAnEndlessListOfBlocks) {
  TensorTable tensors;
  for (int block = 0; block < 129; ++block) tensors[concat("encoder.down.", block, ".weight")] = {};
  EXPECT_THAT([&] { canonical_vae(tensors); }, refuses_with("limit of 128 blocks"));
}

TEST(KeyDialects, TheRealSdxlProjectionIsMarkedAsTransposed) {
  const fs::path path = shared_data("weights/sdxl_real_fragment/stable_diffusion_sdxl_ldm_base.safetensors");
  SKIP_WITHOUT(path);
  const TensorTable clip = stable_diffusion::canonical_clip(
      tensors_under(read_safetensors(path).tensors, "conditioner.embedders.1.model."));
  ASSERT_EQ(clip.size(), 1);
  const StoredTensor& projection = clip.at("text_projection.weight");
  EXPECT_TRUE(projection.transposed);
  // The first row in diffusers' file is the first column here.
  EXPECT_NEAR(projection.values()[1280], -0.0037, 1e-4);
  EXPECT_NEAR(projection.values()[2560], 0.0261, 1e-4);
}

}  // namespace
}  // namespace halftune
