// Answers the questions of test_chats.py: a JSON request on stdin, and a JSON answer on stdout.
#include <nlohmann/json.hpp>

#include <iostream>

#include "base/error.h"
#include "data/text/corpus.h"
#include "data/text/text_records.h"
#include "text/jinja/program.h"

namespace halftune {
namespace {

using json = nlohmann::ordered_json;

std::optional<ChatFormat> format_for(const json& request, const Tokenizer& tokenizer) {
  auto format = ChatFormat::of_model(request.at("model").get<std::string>(), tokenizer,
                                     parse_choice<ChatTemplate>(request.value("choice", "")),
                                     request.value("stop_ids", std::set<std::int64_t>()));
  if (request.contains("thinking")) format.value().thinking = request["thinking"].get<bool>();
  return format;
}

json texts_of(const std::string& text, const std::vector<ByteRange>& ranges) {
  json texts = json::array();
  for (const ByteRange& range : ranges) texts.push_back(text.substr(range.begin, range.end - range.begin));
  return texts;
}

// What `answer` gives, or the refusal.
json answer_or_error(const std::function<json()>& answer) {
  try {
    return answer();
  } catch (const InputError& error) {
    return {{"error", error.what()}};
  }
}

json rendered_templates(const json& request) {
  json answers = json::array();
  for (const std::string source : request.at("templates")) {
    answers.push_back(
        answer_or_error([&]() -> json { return jinja::render_template(jinja::parse_template(source), {}); }));
  }
  return answers;
}

json rendered_chats(const json& request) {
  const ChatFormat format = format_for(request, Tokenizer(request.at("model").get<std::string>())).value();
  json chats = json::array();
  for (const json& chat : request.at("chats")) {
    chats.push_back(answer_or_error([&]() -> json {
      const Conversation conversation =
          record_of_object(1, chat.is_array() ? json{{"messages", chat}} : chat, {}).chat;
      json passages = json::array();
      for (const ChatPassage& passage : format.render(conversation).passages)
        passages.push_back({{"text", passage.text}, {"replies", texts_of(passage.text, passage.replies)}});
      return {{"passages", passages}, {"prompt", format.prompt(conversation)}};
    }));
  }
  return {{"resembles", format.resembles() ? name_of(*format.resembles()) : ""},
          {"end_of_turn", format.end_of_turn()},
          {"source", format.source()},
          {"chats", chats}};
}

json examples_of_corpus(const json& request) {
  const Tokenizer tokenizer(request.at("model").get<std::string>());
  const TextSource source{.path = request.at("data").get<std::string>(),
                          .overlap = request.value("overlap", 0)};
  const Corpus corpus = read_corpus({.sources = {source},
                                     .sequence_length = request.at("sequence_length"),
                                     .chat_format = [&] { return format_for(request, tokenizer); }},
                                    tokenizer);
  json examples = json::array();
  for (const TextExample& example :
       std::span(corpus.examples)
           .first(std::min(corpus.examples.size(), request.value("most", corpus.examples.size())))) {
    examples.push_back({{"ids", example.ids},
                        {"trained", example.trained},
                        {"shown", show_example(example, tokenizer).text}});
  }
  return {{"examples", examples}, {"count", corpus.examples.size()}, {"warnings", corpus.warnings}};
}

json answer_to(const json& request) {
  if (request.contains("templates")) return rendered_templates(request);
  return answer_or_error(
      [&] { return request.contains("chats") ? rendered_chats(request) : examples_of_corpus(request); });
}

}  // namespace
}  // namespace halftune

int main() {
  try {
    std::cout << halftune::answer_to(nlohmann::ordered_json::parse(std::cin)) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
