#include "data/text/corpus.h"

#include <algorithm>
#include <cmath>
#include <exception>
#include <map>
#include <set>

#include "base/error.h"
#include "base/seeds.h"
#include "data/images/image_list.h"
#include "data/text/chunks.h"
#include "data/text/pair_texts.h"
#include "data/text/text_files.h"
#include "data/text_reading.h"

namespace halftune {
namespace {

// A chunk is known by its new tokens, whatever comes before them, and a pair by its prompt.
std::uint64_t held_out_lot(const TextExample& example, bool of_pair) {
  std::uint64_t state = 0;
  for (std::size_t at = 0; at < example.ids.size() && !(of_pair && example.trained[at]); ++at) {
    if (of_pair || example.is_chat || example.trained[at])
      state = Random(state ^ static_cast<std::uint64_t>(example.ids[at])).next();
  }
  return state;
}

// A token counts if any of it lies in a reply. One that covers no byte goes with what follows it.
std::vector<bool> tokens_within(const std::vector<ByteRange>& ranges, const std::vector<std::size_t>& ends) {
  std::vector<bool> within(ends.size());
  auto range = ranges.begin();
  for (std::size_t token = 1; token < ends.size(); ++token) {
    const std::size_t begin = ends[token - 1];
    while (range != ranges.end() && range->end <= begin) ++range;
    within[token] = range != ranges.end() && (ends[token] > range->begin || begin >= range->begin);
  }
  return within;
}

// Its ids are empty if no reply ends within `room` tokens.
struct FittedPassage {
  TextExample example;
  std::size_t whole_length = 0;
  bool lost_replies = false;
  std::vector<std::size_t> ends;  // of its tokens, in the passage
};

// What is too long ends with the last whole reply that fits.
FittedPassage fitted_passage(const ChatPassage& passage, LossScope scope, std::size_t room,
                             const Tokenizer& tokenizer) {
  Encoding tokens = tokenizer.encode(passage.text);
  FittedPassage fitted{.whole_length = tokens.ids.size()};
  if (tokens.ids.size() > room) {
    std::size_t kept = 0;
    for (const ByteRange& reply : passage.replies) {
      const auto length =
          static_cast<std::size_t>(std::ranges::lower_bound(tokens.ends, reply.end) - tokens.ends.begin()) +
          1;
      fitted.lost_replies = length > room;
      if (!fitted.lost_replies) kept = length;
    }
    tokens.ends.resize(kept);
  }
  TextExample& example = fitted.example;
  example.is_chat = true;
  example.ids.assign(tokens.ids.begin(), tokens.ids.begin() + std::ssize(tokens.ends));
  example.trained =
      tokens_within(scope == LossScope::all ? passage.other_replies : passage.replies, tokens.ends);
  if (scope == LossScope::all && !example.ids.empty()) {
    example.trained.flip();
    example.trained[0] = false;
  }
  fitted.ends = std::move(tokens.ends);
  return fitted;
}

bool lacks_words(const ChatMessage& message) {
  return (message.role == "user" || message.is_reply()) && trim(message.content).empty() &&
         message.tool_calls.empty();
}

bool is_incomplete(const TextRecord& record) {
  const std::vector<ChatMessage>& messages = record.chat.messages;
  return std::ranges::any_of(messages, lacks_words) || std::ranges::none_of(messages, &ChatMessage::is_reply);
}

void note_question(TextExample& example, const Conversation& chat, const RenderedChat& rendered) {
  example.thinking = rendered.thinking;
  const auto question = std::ranges::find(chat.messages, "user", &ChatMessage::role);
  if (question != chat.messages.end()) example.prompt = question->content;
  if (chat.messages[0].role == "system") example.system = chat.messages[0].content;
}

// Moves that share of the examples to `held_out`: at least one, and never all. They are chosen by content, so
// that no copy of one trains, and runs of any seed are measured alike.
void hold_out_share(Corpus& corpus, double share, bool of_pairs) {
  if (share <= 0) return;
  std::vector<std::uint64_t> lots(corpus.examples.size());
  std::ranges::transform(corpus.examples, lots.begin(),
                         [&](const TextExample& example) { return held_out_lot(example, of_pairs); });
  for (std::size_t at = 1; at < lots.size(); ++at) {
    if (corpus.examples[at].shares_record) lots[at] = lots[at - 1];
  }
  const std::set<std::uint64_t> different(lots.begin(), lots.end());
  if (different.size() < 2) {
    corpus.warnings.emplace_back(
        "validation.share: nothing is left for validation, as there are no two different examples. Add more "
        "text, or "
        "set it to 0.");
    return;
  }
  const auto count = std::clamp<std::int64_t>(std::llround(share * static_cast<double>(different.size())), 1,
                                              std::ssize(different) - 1);
  const std::uint64_t first_trained = *std::next(different.begin(), count);
  std::vector<TextExample> all = std::exchange(corpus.examples, {});
  for (std::size_t at = 0; at < all.size(); ++at) {
    (lots[at] < first_trained ? corpus.held_out : corpus.examples).push_back(std::move(all[at]));
  }
}

// A fault in the settings that shows only at some record, and is not that record's.
struct SettingsFault {
  std::exception_ptr error;
};

class CorpusReader {
 public:
  CorpusReader(const CorpusOptions& options, const Tokenizer& tokenizer, const std::stop_token& stop)
      : options_(options), tokenizer_(tokenizer), stop_(stop) {}

  Corpus read() && {
    for (; source_ < options_.sources.size(); ++source_) read_source();
    if (corpus_.examples.empty())
      throw InputError("dataset.path: is not set. Name a file or folder of text.");
    hold_out_share(corpus_, options_.held_out_share, options_.of_pairs);
    return std::move(corpus_);
  }

 private:
  // Where in the source something worth a warning was met.
  struct Findings {
    std::vector<std::string> empty, marked, cut, too_long, without_reasoning, without_remarks, alike, plain;
    std::map<std::string, std::vector<std::string>> unused;  // by key
    std::size_t longest = 0;
  };

  const TextSource& source() const { return options_.sources[source_]; }

  void read_source() {
    const std::size_t examples_before = corpus_.examples.size();
    chunker_.reset();
    findings_ = {};
    ignored_.clear();
    for (const std::string& name : source().ignore_fields) ignored_.push_back(column_key(name));
    for (CorpusFile& file : list_text_files(source(), corpus_.warnings)) {
      if (stop_.stop_requested()) throw Interrupted();
      add_file(corpus_.files.emplace_back(std::move(file)));
    }
    if (corpus_.examples.size() > examples_before) return add_warnings();
    if (findings_.too_long.empty()) {
      throw InputError(source().path.string(), ": holds nothing to train on. Give it ",
                       options_.of_pairs ? R"(records whose "chosen" and "rejected" replies differ.)"
                                         : "some text, or records with replies.");
    }
    throw InputError(source().path.string(), options_.of_pairs ? ": no pair" : ": no reply", " ends within ",
                     length_limit(), ". ", length_remedy());
  }

  void add_file(CorpusFile& file) {
    const TextTakers take{
        .columns = telling_columns(),
        .document =
            [&](std::string_view text) {
              if (!options_.of_pairs) return add_document(text, std::nullopt);
              throw InputError(
                  file.path.string(),
                  R"(: is plain text, and the task dpo needs records with "chosen" and "rejected". )"
                  "Name it in dataset.exclude, or use the task lora.");
            },
        .record =
            [this](std::int64_t line, const RecordJson& object) {
              if (stop_.stop_requested()) throw Interrupted();
              options_.of_pairs ? add_pair(line, pair_of_object(line, object, ignored_))
                                : add_record(record_of_object(line, object, ignored_));
            }};
    try {
      if (!read_text_file(file, source().encoding, take)) findings_.empty.push_back(file.name);
    } catch (const SettingsFault& fault) {
      std::rethrow_exception(fault.error);
    }
  }

  std::string place_of(std::int64_t line) const {
    return concat(corpus_.files.back().name, " ", place_word(corpus_.files.back().path), " ", line);
  }

  void note(std::vector<std::string>& places, std::int64_t line) const {
    if (std::string place = place_of(line); places.empty() || places.back() != place)
      places.push_back(std::move(place));
  }

  void add_example(TextExample example) {
    example.source = source_;
    example.file = corpus_.files.size() - 1;
    corpus_.examples.push_back(std::move(example));
  }

  void add_record(TextRecord record) {
    const std::vector<ChatMessage>& messages = record.chat.messages;
    for (const UnusedField& field : record.unused) account_for(field, record.line);
    if (!record.trains) return note(findings_.marked, record.line);
    if (messages.empty()) return add_document(record.document, record.line);
    if (is_incomplete(record)) return note(findings_.empty, record.line);
    add_conversation(std::move(record));
  }

  void account_for(const UnusedField& field, std::int64_t line) {
    const auto is_read_as = [&](std::string_view before, std::string_view after) {
      return chat_format().mentions(concat(before, field.name, after));
    };
    if (field.of_message && (is_read_as(".", "") || is_read_as("'", "'") || is_read_as("\"", "\""))) return;
    if (field.is_essential) {
      throw InputError(
          "has text under \"", excerpt(field.name),
          "\", which the model would never see. Move it into the question or the reply, or name the "
          "key in dataset.ignore_fields.");
    }
    note(findings_.unused[field.name], line);
  }

  void add_document(std::string_view text, std::optional<std::int64_t> record_line) {
    std::vector<TextExample> chunks = chunker().cut(text, stop_);
    if (chunks.empty()) note(findings_.empty, record_line.value_or(1));
    for (TextExample& chunk : chunks) {
      chunk.line = record_line.value_or(chunk.line + 1);
      add_example(std::move(chunk));
    }
  }

  Conversation chat_of(TextRecord record) {
    std::vector<ChatMessage>& messages = record.chat.messages;
    if (!record.input.empty()) {
      const bool has_heading = chat_format().resembles() == ChatTemplate::alpaca;
      messages[record.input_of].content += (has_heading ? "\n\n### Input:\n" : "\n\n") + record.input;
    }
    if (!source().system.empty()) {
      if (messages[0].role != "system") messages.insert(messages.begin(), {"system"});
      if (trim(messages[0].content).empty()) messages[0].content = source().system;
    }
    for (const auto& [name, value] : record.chat.variables) {
      if (!chat_format().mentions(name))
        account_for({name, /*is_essential=*/name == "documents"}, record.line);
    }
    return std::move(record.chat);
  }

  RenderedChat render(const ChatFormat& format, const Conversation& chat, std::int64_t line) {
    RenderedChat rendered = format.render(chat);
    if (rendered.passages.empty()) note(findings_.marked, line);
    if (rendered.drops_reasoning) note(findings_.without_reasoning, line);
    if (rendered.drops_text_beside_calls) note(findings_.without_remarks, line);
    return rendered;
  }

  void add_conversation(TextRecord record) {
    const std::int64_t line = record.line;
    const Conversation chat = chat_of(std::move(record));
    bool lost_replies = false;
    bool added = false;
    const RenderedChat rendered = render(chat_format(), chat, line);
    for (const ChatPassage& passage : rendered.passages) {
      FittedPassage fitted = fitted_passage(passage, source().loss_on, chat_room(), tokenizer_);
      findings_.longest = std::max(findings_.longest, fitted.whole_length);
      TextExample& example = fitted.example;
      const bool trains = std::ranges::count(example.trained, true) > 0;
      lost_replies |= fitted.lost_replies || !trains;
      if (!trains) continue;
      example.line = line;
      note_question(example, chat, rendered);
      example.messages = place_messages(chat, passage, chat_format().end_of_turn(), fitted.ends);
      example.shares_record = std::exchange(added, true);
      add_example(std::move(example));
    }
    if (lost_replies) (added ? findings_.cut : findings_.too_long).push_back(place_of(line));
  }

  bool is_plain(const PairRecord& pair, std::int64_t line) {
    if (!pair.is_of_texts) return false;
    if (pair.is_whole || source().chat != Switch::automatic)
      return pair.is_whole || source().chat == Switch::off;
    const bool continues = continues_prompt(pair, any_format());
    if (continues && any_format()) note(findings_.plain, line);
    return continues;
  }

  // One for each side, or fewer if the pair is left out.
  std::vector<TextExample> chat_examples(PairRecord pair, std::int64_t line) {
    std::array chats = {chat_of(std::move(pair.sides[0])), chat_of(std::move(pair.sides[1]))};
    std::vector<TextExample> examples;
    if (!keep_differing_replies(chats[0], chats[1])) {
      note(findings_.alike, line);
      return examples;
    }
    // Both replies must follow the same prompt, though only one of them reasons.
    ChatFormat format = chat_format();
    if (!format.thinking && (format.has_reasoning(chats[0]) || format.has_reasoning(chats[1])))
      format.thinking = true;
    for (const Conversation& chat : chats) {
      const RenderedChat rendered = render(format, chat, line);
      const std::vector<ChatPassage>& passages = rendered.passages;
      if (passages.empty()) break;
      if (passages.size() > 1) {
        throw InputError(
            "has several replies on one side, and the chat template rewrites the earlier ones, so they "
            "cannot be scored together. End both sides at the first reply that differs.");
      }
      FittedPassage fitted = fitted_passage(passages[0], LossScope::replies, SIZE_MAX, tokenizer_);
      fitted.example.messages = place_messages(chat, passages[0], format.end_of_turn(), fitted.ends);
      examples.push_back(std::move(fitted.example));
      note_question(examples.back(), chat, rendered);
    }
    return examples;
  }

  std::vector<TextExample> plain_examples(const PairRecord& pair, std::int64_t line) {
    std::vector<TextExample> examples;
    for (const TextRecord& side : pair.sides) {
      if (!side.chat.messages.back().trains) {
        note(findings_.marked, line);
        break;
      }
      const ChatPassage passage = plain_passage(side, tokenizer_);
      const Encoding tokens = tokenizer_.encode(passage.text);
      TextExample& example =
          examples.emplace_back(TextExample{.ids = tokens.ids,
                                            .trained = tokens_within(passage.replies, tokens.ends),
                                            .prompt = passage.text.substr(0, passage.replies[0].begin)});
      const std::vector<TokenId>& opening = tokenizer_.opening();
      if (std::ranges::mismatch(opening, example.ids).in1 == opening.end()) continue;
      example.ids.insert(example.ids.begin(), opening.begin(), opening.end());
      example.trained.insert(example.trained.begin(), opening.size(), false);
    }
    return examples;
  }

  // A reply that was cut would be judged without its end, so a pair trains whole or not at all.
  void add_pair(std::int64_t line, PairRecord pair) {
    for (const UnusedField& field : pair.unused) account_for(field, line);
    if (std::ranges::any_of(pair.sides, is_incomplete)) return note(findings_.empty, line);
    std::vector<TextExample> both =
        is_plain(pair, line) ? plain_examples(pair, line) : chat_examples(std::move(pair), line);
    if (both.size() < 2) return;
    if (both[0].ids == both[1].ids) return note(findings_.alike, line);
    for (const TextExample& example : both) {
      if (std::ranges::count(example.trained, true) == 0) return note(findings_.empty, line);
    }
    const std::size_t length = std::max(both[0].ids.size(), both[1].ids.size());
    findings_.longest = std::max(findings_.longest, length);
    if (length > chat_room()) return note(findings_.too_long, line);
    align_scored_tokens(both[0], both[1]);
    both[1].shares_record = true;
    for (TextExample& example : both) {
      example.line = line;
      add_example(std::move(example));
    }
  }

  std::size_t chat_room() const {
    return static_cast<std::size_t>(std::max(options_.sequence_length, options_.longest_chat));
  }

  std::string length_limit() const {
    return concat(options_.longest_chat > 0 ? "the model's context of " : "the train.sequence_length of ",
                  chat_room(), " tokens");
  }

  std::string length_remedy() const {
    return concat(
        options_.longest_chat > 0 ? "Shorten them" : "Raise train.sequence_length, or leave it unset",
        ": the longest conversation has ", findings_.longest, " tokens.");
  }

  const Chunker& chunker() {
    if (chunker_) return *chunker_;
    try {
      chunker_.emplace(source(), options_.sequence_length, tokenizer_);
    } catch (const InputError&) {
      throw SettingsFault{std::current_exception()};
    }
    if (source().end_of_text && !tokenizer_.ending().id) {
      corpus_.warnings.emplace_back(
          "dataset.end_of_text: the model names no such token, so documents end without one. Set it to "
          "false.");
    }
    return *chunker_;
  }

  const std::optional<ChatFormat>& any_format() {
    if (std::exchange(knows_format_, true) || !options_.chat_format) return format_;
    try {
      format_ = options_.chat_format();
    } catch (const InputError&) {
      throw SettingsFault{std::current_exception()};
    }
    if (format_ && !format_->teaches_stopping()) {
      corpus_.warnings.push_back(concat(
          "The chat template ends a reply with ", format_->end_of_turn(),
          ", which is no token of this model. Give it as a stop word to the program that runs the result."));
    }
    return format_;
  }

  const ChatFormat& chat_format() {
    if (any_format()) return *format_;
    throw InputError("is a conversation, but the model has no chat template. ", choose_a_template());
  }

  void add_warnings() {
    const auto warn = [&](const std::string& finding, const std::vector<std::string>& places,
                          const std::string& remedy) {
      add_grouped_warning(corpus_.warnings, source().path, finding, places, remedy);
    };
    warn("what is empty, or has an empty question or an empty or missing reply, is left out", findings_.empty,
         "Fill it in or remove it.");
    warn("records that are wholly marked as not to be trained are left out", findings_.marked,
         "Nothing needs to be done.");
    warn(concat("conversations end at the last whole reply within ", length_limit()), findings_.cut,
         length_remedy());
    warn(concat(options_.of_pairs ? "pairs that do not end" : "conversations with no whole reply", " within ",
                length_limit(), " are left out"),
         findings_.too_long, length_remedy());
    warn("pairs whose two replies are the same are left out", findings_.alike, "Correct or remove them.");
    warn("replies that seem to go on with their prompts train as plain text, outside the chat template",
         findings_.plain, "Set dataset.chat to off if they do, and to on if they answer a question.");
    warn(
        R"(the chat template has no place for reasoning ("reasoning_content", "thinking" or "reasoning"), so )"
        "replies train without it",
        findings_.without_reasoning, "Most templates keep it in the content, between <think> and </think>.");
    warn("the chat template writes only the calls of a reply that has text and calls",
         findings_.without_remarks, "To train the text, use a model whose template writes both.");
    for (const auto& [name, places] : findings_.unused) {
      warn(
          concat('"', excerpt(name), "\" is not used"), places,
          name == "rejected"
              ? R"(Only "chosen" trains. Use the task dpo to learn from both, or name it in dataset.ignore_fields.)"
              : "Move it into the text if the model should see it, or name it in dataset.ignore_fields.");
    }
  }

  const CorpusOptions& options_;
  const Tokenizer& tokenizer_;
  const std::stop_token& stop_;
  std::size_t source_ = 0;
  std::optional<Chunker> chunker_;
  std::optional<ChatFormat> format_;
  bool knows_format_ = false;
  ColumnNames ignored_;
  Findings findings_;
  Corpus corpus_;
};

}  // namespace

Corpus read_corpus(const CorpusOptions& options, const Tokenizer& tokenizer, const std::stop_token& stop) {
  return CorpusReader(options, tokenizer, stop).read();
}

}  // namespace halftune
