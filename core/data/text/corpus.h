#pragma once

#include <functional>
#include <stop_token>

#include "text/chat_format.h"

// What a language model trains on: files of text or records, as tokens.
namespace halftune {

struct TextSource {
  fs::path path;                     // a file or a folder
  std::vector<std::string> exclude;  // relative to the folder
  std::int64_t overlap = 0;          // tokens that a chunk repeats of the one before
  std::string prefix;                // before each chunk
  bool end_of_text = true;           // after each document
  LossScope loss_on = LossScope::replies;
  std::string encoding;  // of the files that are not UTF-8
  std::string system;    // for conversations that have none
  std::vector<std::string> ignore_fields;
  Switch chat = Switch::automatic;  // of preference pairs that are given as texts
};

struct CorpusOptions {
  std::vector<TextSource> sources;
  std::int64_t sequence_length = 0;  // the most tokens in one example
  std::int64_t longest_chat = 0;     // if more than that, the most in a conversation
  double held_out_share = 0;
  bool of_pairs =
      false;  // Each record gives two examples: with its chosen reply, and then with its rejected one.
  // Asked for at the first conversation. Unset if the model has no template. May throw InputError.
  std::function<std::optional<ChatFormat>()> chat_format;
};

// So many bytes before the end of a token. It holds in the decoded text, which may have gained spaces.
struct TokenPlace {
  std::uint32_t token = 0;
  std::uint32_t bytes_before_end = 0;
};

// A message's own words, without the template's marks.
struct PlacedMessage {
  std::string role;
  TokenPlace begin, end;
};

struct TextExample {
  std::size_t source = 0;  // in CorpusOptions::sources
  std::size_t file = 0;    // in Corpus::files
  std::int64_t line = 0;   // on which its record or chunk starts
  std::vector<TokenId> ids;
  std::vector<bool> trained;  // whether predicting each token counts: never the first, and at least one
  bool is_chat = false;
  std::string prompt;            // to try the model with: the first question, or the chunk's first words
  std::string system;            // the conversation's system message
  std::optional<bool> thinking;  // as RenderedChat has it
  bool shares_record = false;  // with the example before it, as another passage or reply of one conversation
  std::vector<PlacedMessage> messages;  // those that can be found in it, in order
};

struct CorpusFile {
  fs::path path;
  std::string name;  // inside its source, in UTF-8
  std::string content_hash;
};

struct Corpus {
  std::vector<CorpusFile> files;
  std::vector<TextExample> examples;  // never empty
  std::vector<TextExample> held_out;
  std::vector<std::string> warnings;
};

// Throws InputError, which names the file and line of a bad record, or Interrupted.
Corpus read_corpus(const CorpusOptions& options, const Tokenizer& tokenizer,
                   const std::stop_token& stop = {});

// An example as the model sees it, in UTF-8.
struct ShownText {
  std::string text;
  std::vector<ByteRange> trained;
  std::vector<ByteRange> messages;  // one for each of the example's
};
ShownText show_example(const TextExample& example, const Tokenizer& tokenizer);

// `ends` are those of the passage's tokens that an example keeps.
std::vector<PlacedMessage> place_messages(const Conversation& chat, const ChatPassage& passage,
                                          std::string_view end_of_turn, const std::vector<std::size_t>& ends);

// Fills rows of at most `room` tokens with items of those lengths, none of which is longer. Returns the
// items of each row.
std::vector<std::vector<std::size_t>> pack_rows(const std::vector<std::int64_t>& lengths, std::int64_t room,
                                                std::int64_t seed);

// Whether the path is a file, or a folder with no image in it but some text. Never throws.
bool holds_text(const fs::path& path);

}  // namespace halftune
