#include "text/tokenizer.h"

#include <nlohmann/json.hpp>
#include <rapidcheck/gtest.h>

#include <array>
#include <fstream>
#include <set>

#include "tests/support/mutation.h"
#include "tests/support/parser_promises.h"
#include "tests/support/test_files.h"

// Agreement with transformers is tested in tests/reference/test_tokenizers.py.
namespace halftune {
namespace {

constexpr std::string_view small_tokenizer_json = R"({
  "added_tokens": [{"id": 1, "content": "<s>", "special": true, "rstrip": true}],
  "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"},
    {"type": "Replace", "pattern": {"String": "\t"}, "content": " "}]},
  "pre_tokenizer": {"type": "Sequence", "pretokenizers": [
    {"type": "Split", "pattern": {"Regex": "\\p{N}|\\s+$"}, "behavior": "Isolated"},
    {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never", "split": false}]},
  "post_processor": {"type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
    "special_tokens": {"<s>": {"ids": [1]}}},
  "decoder": {"type": "Sequence", "decoders": [{"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
    {"type": "ByteFallback"}, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}]},
  "model": {"type": "BPE", "unk_token": "<unk>", "byte_fallback": true, "merges": ["a b", ["▁", "ab"]],
    "vocab": {"<unk>": 0, "<s>": 1, "▁": 2, "a": 3, "b": 4, "ab": 5, "▁ab": 6, "\ufffd": 7, "<0xC3>": 8,
              "<0xA9>": 9}}
})";

std::string counted_field(char number, const std::string& content) {
  return std::string{static_cast<char>(number << 3 | 2), static_cast<char>(content.size())} + content;
}

std::string small_sentencepiece_model() {
  const auto piece = [](const std::string& text, char type) {
    return counted_field(1, counted_field(1, text) + "\x15\x01\x01\x80\xBF\x18" + type);
  };
  std::string model = piece("<unk>", 2) + piece("<s>", 3) + piece("</s>", 3);
  for (const char* text : {"▁", "a", "b", "ab", "▁ab"}) model += piece(text, 1);
  return model + counted_field(2, "\x18\x02");
}

class TokenizerFiles : public testing::Test {
 protected:
  // Skips write_atomically's waiting for the disk, as some tests write thousands.
  void put(const char* name, std::string_view content) const {
    std::ofstream(folder / name, std::ios::binary) << content;
  }

  void put_changed(const std::string& pointer, std::string_view value) const {
    auto parts = nlohmann::json::parse(small_tokenizer_json);
    parts[nlohmann::json::json_pointer(pointer)] = nlohmann::json::parse(value);
    put("tokenizer.json", parts.dump());
  }

  Tokenizer small() const {
    put("tokenizer.json", small_tokenizer_json);
    return Tokenizer(folder.path());
  }

  void expect_refusal(const std::string& words) const {
    EXPECT_THAT([&] { Tokenizer{folder.path()}; }, refuses_with(words));
  }

  ScratchFolder folder;
};

TEST_F(TokenizerFiles, BytesThatAreNotUtf8CountAsReplacementCharacters) {
  const Encoding encoding = small().encode("ab\xFF\xE7\x8C ab\xED\xA0");
  EXPECT_THAT(encoding.ids, testing::ElementsAre(5, 7, 7, 6, 7, 7));
  EXPECT_THAT(encoding.ends, testing::ElementsAre(2, 3, 5, 8, 9, 10));
}

TEST_F(TokenizerFiles, UnknownIdsGiveNothing) {
  const Tokenizer tokenizer = small();
  EXPECT_EQ(tokenizer.decode(std::vector{-1, 6, 10, 8, INT32_MAX, 9}), "abé");
  EXPECT_EQ(tokenizer.decode({}), "");
  EXPECT_EQ(tokenizer.bytes_of_token(10), "");
  EXPECT_EQ(tokenizer.bytes_of_token(8), "\xC3");
}

TEST_F(TokenizerFiles, UnknownComponentsAreRefusedByName) {
  const std::vector<std::array<std::string, 3>> cases = {
      {"/normalizer/normalizers/0/type", "Nmt", "normalizer"},
      {"/pre_tokenizer/type", "Whitespace", "pre-tokenizer"},
      {"/pre_tokenizer/pretokenizers/0/behavior", "Doubled", "splitting behavior"},
      {"/pre_tokenizer/pretokenizers/1/prepend_scheme", "last", "prepend_scheme"},
      {"/post_processor/type", "RobertaProcessing", "post-processor"},
      {"/decoder/type", "WordPiece", "decoder"},
      {"/model/type", "WordLevel", "model"}};
  for (const auto& [pointer, name, role] : cases) {
    put_changed(pointer, concat('"', name, '"'));
    expect_refusal(concat("tokenizer.json: its ", role, " \"", name, "\" is not supported. Choose a model"));
  }
  put_changed("/model", R"({"type": "Unigram", "vocab": [["a", -1.5]]})");
  expect_refusal("has no unknown token");
  put_changed("/model/dropout", "0.1");
  expect_refusal(R"(its BPE option "dropout")");
  put_changed("/model/end_of_word_suffix", R"("</w>")");
  expect_refusal(R"(its BPE option "end_of_word_suffix")");
  put("tokenizer_config.json", R"({"tokenizer_class": "YiTokenizer"})");
  expect_refusal(R"(tokenizer_config.json: its tokenizer_class "YiTokenizer")");
}

TEST_F(TokenizerFiles, DamagedPartsAreRefusedWithTheCause) {
  const std::string pattern = "/pre_tokenizer/pretokenizers/0/pattern/Regex";
  const std::vector<std::array<std::string, 3>> cases = {
      {"/model/vocab", "{}", "has no vocabulary"},
      {"/model/vocab/a", "-3", R"(its token "a" has no valid id)"},
      {"/model/vocab/a", "[3]", R"(its token "a" has no valid id)"},
      {"/model/vocab/a", "4294967299", R"(its token "a" has an id above)"},
      {"/model/vocab/a", "4", "gives the id 4 to two tokens"},
      {"/model/merges", "null", "has no list of merges"},
      {"/model/merges/0", R"("ab")", "its merge 1 is not a pair"},
      {"/model/merges/1", R"(["a", "b", "a"])", "its merge 2 is not a pair"},
      {"/model/merges/0", R"("b a")", R"(its merges need the token "ba")"},
      {"/post_processor/special_tokens/<s>/ids/0", "4294967297", "its post-processor adds a token that"},
      {"/added_tokens/0/content", "7", "is damaged: type must be string"},
      {"/decoder", "{}", "is damaged: key 'type' not found"},
      {pattern, R"("[a")", "its pattern [a cannot be read"},
      {pattern, R"("\\w+")", R"(its pattern \w+ uses \w)"},
      {"/deep", std::string(100, '[') + std::string(100, ']'), "is nested too deeply"}};
  for (const auto& [pointer, value, cause] : cases) {
    put_changed(pointer, value);
    expect_refusal("tokenizer.json: " + cause);
  }
}

TEST_F(TokenizerFiles, WrongFilesAreRefusedWithARemedy) {
  expect_refusal("has neither tokenizer.json nor tokenizer.model. Copy them");
  put("tokenizer.model", "IQ== 0\nIg== 1\nIw== 2\n");
  expect_refusal("tokenizer.model: is in tiktoken's format");
  put("tokenizer.model", "version https://git-lfs.github.com/spec/v1\n");
  expect_refusal("git lfs pull");
  for (const std::string_view content : {std::string_view(), {"[]"}, small_tokenizer_json.substr(0, 300)}) {
    put("tokenizer.json", content);
    expect_refusal("tokenizer.json: is not valid JSON. Download it again");
  }
  fs::resize_file(folder / "tokenizer.json", 1U << 30U);
  expect_refusal("tokenizer.json: is too large");
}

TEST_F(TokenizerFiles, BadSettingsAreBlamedOnTheirOwnFile) {
  put("tokenizer.json", small_tokenizer_json);
  put("added_tokens.json", R"({"<x>": "ten"})");
  expect_refusal("added_tokens.json: is damaged");
  put("special_tokens_map.json", R"({"eos_token": 2})");
  expect_refusal("special_tokens_map.json: is damaged");
  put("tokenizer_config.json", R"({"added_tokens_decoder": {"one": {"content": "<x>"}}})");
  expect_refusal(R"(tokenizer_config.json: its added_tokens_decoder has "one" for an id)");
  put("tokenizer_config.json", R"({"add_prefix_space": "yes", "added_tokens_decoder": {}})");
  expect_refusal("tokenizer_config.json: is damaged");
}

TEST_F(TokenizerFiles, APatternThatWouldNeverEndIsGivenUp) {
  put_changed("/pre_tokenizer/pretokenizers/0/pattern/Regex", R"("(a|aa)+$")");
  const Tokenizer tokenizer(folder.path());
  EXPECT_THAT([&] { tokenizer.encode(std::string(200, 'a') + "b"); }, refuses_with("fails on this text"));
}

TEST_F(TokenizerFiles, ASentencePieceModelThatWasCutAnywhereIsRefused) {
  const std::string model = small_sentencepiece_model();
  put("tokenizer.model", model);
  EXPECT_THAT(Tokenizer(folder.path()).encode("ab</s>b").ids, testing::ElementsAre(7, 2, 3, 5));
  for (std::size_t size = 0; size < model.size(); ++size) {
    put("tokenizer.model", model.substr(0, size));
    expect_refusal("tokenizer.model: is not a whole SentencePiece model. Download it again");
  }
}

TEST_F(TokenizerFiles, ASentencePieceModelThatTheLibraryRejectsIsRefusedWithItsReason) {
  put("tokenizer.model", counted_field(1, counted_field(1, "ab")) + small_sentencepiece_model());
  expect_refusal("ab is already defined");
}

TEST_F(TokenizerFiles, TheNormalizerAndSelfTestOfASentencePieceModelAreNeverRun) {
  const std::string wild_table = counted_field(2, std::string("\4\0\0\0\xFF\xFF\xFF\x7F.", 9));
  const std::string sample = counted_field(1, counted_field(1, "ab") + counted_field(2, "other"));
  put("tokenizer.model",
      small_sentencepiece_model() + counted_field(3, wild_table) + counted_field(4, sample));
  EXPECT_THAT(Tokenizer(folder.path()).encode("ab").ids, testing::ElementsAre(7));
}

TEST_F(TokenizerFiles, AValueOfAnyOtherTypeIsReadOrRefused) {
  const auto leaves = nlohmann::json::parse(small_tokenizer_json).flatten();
  std::set<std::string> pointers;
  for (const auto& leaf : leaves.items()) {
    for (std::string at = leaf.key(); !at.empty(); at.erase(at.rfind('/'))) pointers.insert(at);
  }
  for (const std::string& pointer : pointers) {
    for (const char* value : {"null", "-1", "1e300", R"("")", "[]", "{}"}) {
      put_changed(pointer, value);
      EXPECT_TRUE(loads_soundly_or_refuses(folder.path(), "\ta b")) << pointer << " = " << value;
    }
  }
}

TEST_F(TokenizerFiles, MutatedFilesAreReadOrRefused) {
  const auto holds_for = [&](const char* name, const std::string& content) {
    return rc::check([&](const std::string& text) {
      put(name, mutated(content));
      RC_ASSERT(loads_soundly_or_refuses(folder.path(), text));
    });
  };
  EXPECT_TRUE(holds_for("tokenizer.model", small_sentencepiece_model()));
  EXPECT_TRUE(holds_for("tokenizer.json", std::string(small_tokenizer_json)));
}

}  // namespace
}  // namespace halftune
