#pragma once

#include <nlohmann/json.hpp>

#include <iomanip>

#include "tests/support/test_files.h"
#include "text/tokenizer.h"

namespace halftune {

// Makes one token of each byte, and of <s>, </s> and ChatML's two. It opens a text with <s> if asked to.
inline Tokenizer byte_tokenizer(const ScratchFolder& folder, bool opens = true) {
  auto file = nlohmann::json::parse(R"({
    "model": {"type": "BPE", "byte_fallback": true, "merges": []},
    "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]},
    "post_processor": {"type": "TemplateProcessing", "special_tokens": {"<s>": {"ids": [256]}},
                       "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]}})");
  if (!opens) file.erase("post_processor");
  int id = 0;
  for (; id < 256; ++id) {
    file["model"]["vocab"]
        [concat("<0x", std::hex, std::uppercase, std::setw(2), std::setfill('0'), id, ">")] = id;
  }
  for (const char* special : {"<s>", "</s>", "<|im_start|>", "<|im_end|>"}) {
    file["added_tokens"].push_back({{"id", id++}, {"content", special}, {"special", true}});
  }
  folder.write("tokenizer.json", file.dump());
  folder.write("tokenizer_config.json",
               R"({"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<s>", "eos_token": "</s>"})");
  return Tokenizer(folder.path());
}

// With each range between « and ».
template <typename Ranges>
std::string with_ranges_marked(std::string text, const Ranges& ranges) {
  for (auto range = ranges.rbegin(); range != ranges.rend(); ++range) {
    text.insert(range->end, "»").insert(range->begin, "«");
  }
  return text;
}

}  // namespace halftune
