#include "data/corpus.h"

#include <algorithm>
#include <exception>

#include "base/error.h"
#include "data/chunks.h"
#include "data/held_out.h"
#include "data/picture_list.h"
#include "data/text_files.h"
#include "data/text_reading.h"
#include "data/text_records.h"

namespace halftune {
namespace {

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

std::vector<ChatMessage> messages_of_record(const TextRecord& record, ChatTemplate kind) {
  std::vector<ChatMessage> messages;
  for (const RecordTurn& turn : record.turns) {
    messages.push_back(turn.message);
    if (turn.input.empty()) continue;
    messages.back().content += (kind == ChatTemplate::alpaca ? "\n\n### Input:\n" : "\n\n") + turn.input;
  }
  return messages;
}

std::vector<ByteRange> replies_that_count(const TextRecord& record, const RenderedChat& chat) {
  std::vector<ByteRange> replies;
  auto reply = chat.replies.begin();
  for (const RecordTurn& turn : record.turns) {
    if (turn.message.role != "assistant") continue;
    if (turn.counts) replies.push_back(*reply);
    ++reply;
  }
  return replies;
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
    hold_out_share(corpus_, options_.held_out_share);
    return std::move(corpus_);
  }

 private:
  // Where in the source something worth a warning was met.
  struct Findings {
    std::vector<std::string> empty, cut, too_long, without_system;
    std::size_t longest = 0;
  };

  const TextSource& source() const { return options_.sources[source_]; }

  void read_source() {
    const std::size_t examples_before = corpus_.examples.size();
    chunker_.reset();
    findings_ = {};
    for (CorpusFile& file : list_text_files(source(), corpus_.warnings)) {
      if (stop_.stop_requested()) throw Interrupted();
      add_file(corpus_.files.emplace_back(std::move(file)));
    }
    if (corpus_.examples.size() > examples_before) return add_warnings();
    if (findings_.too_long.empty()) {
      throw InputError(source().path.string(),
                       ": holds nothing to train on. Give it some text, or records with replies.");
    }
    throw InputError(source().path.string(), ": no reply starts within the train.sequence_length of ",
                     options_.sequence_length, " tokens. Raise it: the longest conversation has ",
                     findings_.longest, ".");
  }

  void add_file(CorpusFile& file) {
    const TextTakers take{
        .columns = telling_columns(),
        .document = [this](std::string_view text) { add_document(text, std::nullopt); },
        .record = [this](std::int64_t line,
                         const RecordJson& object) { add_record(record_of_object(line, object)); }};
    try {
      if (!read_text_file(file, source().encoding, take)) findings_.empty.push_back(file.name);
    } catch (const SettingsFault& fault) {
      std::rethrow_exception(fault.error);
    }
  }

  std::string place_of(std::int64_t line) const {
    return concat(corpus_.files.back().name, " ", place_word(corpus_.files.back().path), " ", line);
  }

  void add_example(TextExample example) {
    example.source = source_;
    example.file = corpus_.files.size() - 1;
    corpus_.examples.push_back(std::move(example));
  }

  void add_record(const TextRecord& record) {
    if (stop_.stop_requested()) throw Interrupted();
    if (record.turns.empty()) return add_document(record.document, record.line);
    const bool lacks_words = std::ranges::any_of(record.turns, [](const RecordTurn& turn) {
      return turn.message.role != "system" && trim(turn.message.content).empty();
    });
    const bool lacks_reply = std::ranges::none_of(
        record.turns, [](const RecordTurn& turn) { return turn.message.role == "assistant"; });
    if (lacks_words || lacks_reply) return findings_.empty.push_back(place_of(record.line));
    add_conversation(record);
  }

  void add_document(std::string_view text, std::optional<std::int64_t> record_line) {
    std::vector<TextExample> chunks = chunker().cut(text, stop_);
    if (chunks.empty()) findings_.empty.push_back(place_of(record_line.value_or(1)));
    for (TextExample& chunk : chunks) {
      chunk.line = record_line.value_or(chunk.line + 1);
      add_example(std::move(chunk));
    }
  }

  void add_conversation(const TextRecord& record) {
    const std::vector<ChatMessage> messages = messages_of_record(record, chat_format().kind());
    const RenderedChat chat = chat_format().render(messages);
    const bool trains_all = source().loss_on == LossScope::all;
    const std::vector<ByteRange> ranges =
        trains_all ? std::vector<ByteRange>{{0, chat.text.size()}} : replies_that_count(record, chat);
    if (ranges.empty()) return findings_.empty.push_back(place_of(record.line));
    if (messages[0].role == "system" && chat.text.find(middle_of(messages[0].content)) == std::string::npos) {
      findings_.without_system.push_back(place_of(record.line));
    }

    Encoding tokens = tokenizer_.encode(chat.text);
    const std::size_t length = tokens.ids.size();
    findings_.longest = std::max(findings_.longest, length);
    tokens.ends.resize(std::min(length, static_cast<std::size_t>(options_.sequence_length)));
    TextExample example{.line = record.line,
                        .ids = {tokens.ids.begin(), tokens.ids.begin() + std::ssize(tokens.ends)},
                        .trained = tokens_within(ranges, tokens.ends),
                        .is_chat = true};
    if (std::ranges::count(example.trained, true) == 0)
      return findings_.too_long.push_back(place_of(record.line));
    if (example.ids.size() < length) findings_.cut.push_back(place_of(record.line));
    const auto question = std::ranges::find(messages, "user", &ChatMessage::role);
    if (question != messages.end()) example.prompt = question->content;
    add_example(std::move(example));
  }

  // Templates trim the ends.
  static std::string_view middle_of(std::string_view text) {
    return trim(text.substr(text.size() / 4, text.size() / 2));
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

  const ChatFormat& chat_format() {
    if (format_) return *format_;
    try {
      if (options_.chat_format) format_ = options_.chat_format();
    } catch (const InputError&) {
      throw SettingsFault{std::current_exception()};
    }
    if (!format_) {
      throw InputError("is a conversation, but the model has no chat template. ", choose_a_template());
    }
    if (const std::string& end = format_->end_of_turn();
        end != tokenizer_.ending().text && !tokenizer_.added_token(end)) {
      corpus_.warnings.push_back(concat(
          "model.chat_template: the model has no token for ", end, ", with which ", name_of(format_->kind()),
          " ends a reply, so other programs may not stop there. The llama2, mistral "
          "and alpaca templates need no tokens of their own."));
    }
    return *format_;
  }

  void add_warnings() {
    const auto warn = [&](const std::string& finding, const std::vector<std::string>& places,
                          const std::string& remedy) {
      add_grouped_warning(corpus_.warnings, source().path, finding, places, remedy);
    };
    const std::string raise =
        concat("Raise train.sequence_length: the longest has ", findings_.longest, " tokens.");
    warn("what is empty, or has an empty question or an empty or missing reply, is left out", findings_.empty,
         "Fill it in or remove it.");
    warn(concat("conversations are cut at ", options_.sequence_length, " tokens"), findings_.cut, raise);
    warn(concat("conversations with no reply in their first ", options_.sequence_length,
                " tokens are left out"),
         findings_.too_long, raise);
    warn("the model's chat template drops the system message", findings_.without_system,
         "Put it into the first question, or set model.chat_template.");
  }

  const CorpusOptions& options_;
  const Tokenizer& tokenizer_;
  const std::stop_token& stop_;
  std::size_t source_ = 0;
  std::optional<Chunker> chunker_;
  std::optional<ChatFormat> format_;
  Findings findings_;
  Corpus corpus_;
};

}  // namespace

Corpus read_corpus(const CorpusOptions& options, const Tokenizer& tokenizer, const std::stop_token& stop) {
  return CorpusReader(options, tokenizer, stop).read();
}

}  // namespace halftune
