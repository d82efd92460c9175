#include "data/text/pair_records.h"

#include <algorithm>

#include "base/error.h"
#include "base/utf8.h"
#include "data/text/text_files.h"
#include "data/text_reading.h"

namespace halftune {
namespace {

using PairField = RecordFields::Field;
using PairFields = std::array<PairField, 2>;

constexpr std::array side_names = {"chosen", "rejected"};

PairFields take_replies(RecordFields& fields) {
  PairFields replies = {fields.take(record_keys().chosen), fields.take(record_keys().rejected)};
  for (std::size_t side = 0; side < replies.size(); ++side) {
    if (replies.at(side).value != nullptr) continue;
    throw InputError(
        "has no \"", side_names.at(side),
        R"(", and the task dpo needs "chosen" and "rejected" in every record. Add it, name the file )"
        "in dataset.exclude, or use the task lora.");
  }
  return replies;
}

// Such as a score, a judge's reasons or the other candidates. No reply depends on it.
bool is_about_replies(const std::string& name) {
  const auto has = [&](std::string_view word) { return name.find(word) != std::string::npos; };
  return name == "reasoning" || std::ranges::count(record_keys().reply, name) > 0 ||
         std::ranges::any_of(
             spelled("chosen", "rejected", "generation", "response", "rationale", "critique", "judg"), has);
}

// All that the two sides have in common.
RecordJson shared_fields(const RecordFields& fields, const PairFields& replies,
                         std::vector<UnusedField>& unused) {
  RecordJson shared = RecordJson::object();
  for (const PairField& field : fields.rest()) {
    if (field.name == "input" && field.value->contains("messages")) {
      shared.update(*field.value);  // as OpenAI has it
    } else if (!is_about_replies(field.name)) {
      shared[field.name] = *field.value;
    } else if (!describes_record(field.name) && is_prose(texts_within(*field.value)) &&
               *field.value != *replies[0].value && *field.value != *replies[1].value) {
      unused.push_back({field.name});
    }
  }
  return shared;
}

// As TRL finds it: a space goes with what follows. Each text keeps at least a character.
std::size_t shared_start(const std::string& chosen, const std::string& rejected) {
  const auto alike = static_cast<std::size_t>(std::ranges::mismatch(chosen, rejected).in1 - chosen.begin());
  const std::size_t end = character_start(chosen, std::min({alike, chosen.size() - 1, rejected.size() - 1}));
  return end > 0 && chosen[end - 1] == ' ' ? end - 1 : end;
}

// UltraFeedback has the chosen conversation once more.
void require_no_third_reply(const TextRecord& chosen) {
  if (!chosen.replaced_reply || trim(*chosen.replaced_reply) == trim(chosen.chat.messages.back().content))
    return;
  throw InputError(
      R"(has a conversation that already ends in a reply, which is not the "chosen" one. End it with )"
      "the question, or name its key in dataset.ignore_fields.");
}

}  // namespace

PairRecord pair_of_object(std::int64_t line, const RecordJson& object, const ColumnNames& ignored) {
  RecordFields fields(object, ignored);
  const PairFields replies = take_replies(fields);
  PairRecord pair;
  if (!std::ranges::all_of(replies, &PairField::is_filled)) return pair;
  RecordJson shared = shared_fields(fields, replies, pair.unused);

  const PairField question = fields.find(record_keys().question);
  const bool has_chat = RecordFields(shared, {}).find(record_keys().chat).is_filled();
  pair.is_of_texts = !has_chat && !holds_messages(question) && std::ranges::none_of(replies, holds_messages);
  pair.is_whole = pair.is_of_texts && !question.is_filled();
  if (pair.is_whole && question.value != nullptr) return pair;
  const std::size_t start = pair.is_whole ? shared_start(replies[0].text(), replies[1].text()) : 0;
  if (pair.is_whole) shared["prompt"] = replies[0].text().substr(0, start);

  for (std::size_t side = 0; side < replies.size(); ++side) {
    const PairField& reply = replies.at(side);
    RecordJson own = shared;
    own[side_names.at(side)] = pair.is_whole ? RecordJson(reply.text().substr(start)) : *reply.value;
    pair.sides.at(side) = side_of_object(line, own, ignored, side_names.at(side));
  }
  require_no_third_reply(pair.sides[0]);
  std::ranges::copy(pair.sides[0].unused, std::back_inserter(pair.unused));
  std::ranges::copy_if(pair.sides[1].unused, std::back_inserter(pair.unused), &UnusedField::of_message);
  return pair;
}

bool holds_pairs(const TextSource& source) try {
  bool has_any = false;
  const TextTakers take{.columns = telling_columns(),
                        .document = [](std::string_view) { throw InputError("is plain text."); },
                        .record =
                            [&](std::int64_t, const RecordJson& object) {
                              RecordFields fields(object, {});
                              has_any |= std::ranges::all_of(take_replies(fields), &PairField::is_filled);
                            }};
  std::vector<std::string> warnings;
  for (CorpusFile& file : list_text_files(source, warnings)) read_text_file(file, source.encoding, take);
  return has_any;
} catch (const InputError&) {
  return false;
}

}  // namespace halftune
