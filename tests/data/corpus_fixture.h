#pragma once

#include "data/text/corpus.h"
#include "tests/support/byte_tokenizer.h"

namespace halftune {

// A folder of data, read with one token for each byte and Mistral's short template.
class CorpusFixture : public testing::Test {
 protected:
  CorpusFixture() {
    options.sources = {{.path = folder.path()}};
    options.chat_format = [this] { return ChatFormat::of_model(model.path(), tokenizer, choice); };
  }

  TextSource& source() { return options.sources[0]; }

  std::vector<std::string> shown(const std::vector<TextExample>& examples) const {
    std::vector<std::string> texts;
    for (const TextExample& example : examples) {
      EXPECT_LE(std::ssize(example.ids), options.sequence_length);
      EXPECT_EQ(example.trained.size(), example.ids.size());
      EXPECT_FALSE(example.trained.front());
      const ShownText text = show_example(example, tokenizer);
      texts.push_back(with_ranges_marked(text.text, text.trained));
    }
    return texts;
  }

  std::vector<std::string> read() {
    corpus = read_corpus(options, tokenizer);
    return shown(corpus.examples);
  }

  std::vector<std::string> read(const std::string& name, std::string_view content) {
    source().path = folder.write(name, content);
    return read();
  }

  auto reading(const std::string& name, const std::string& content) {
    return [this, name, content] { read(name, content); };
  }

  std::vector<std::int64_t> lines() const {
    std::vector<std::int64_t> numbers;
    numbers.reserve(corpus.examples.size());
    for (const TextExample& example : corpus.examples) numbers.push_back(example.line);
    return numbers;
  }

  ScratchFolder model;
  ScratchFolder folder;
  Tokenizer tokenizer = byte_tokenizer(model);
  std::optional<ChatTemplate> choice = ChatTemplate::mistral;
  CorpusOptions options{.sequence_length = 400};
  Corpus corpus;
};

}  // namespace halftune
