// Answers the questions of test_chats.py: a JSON request on stdin, and a JSON answer on stdout.
#include <nlohmann/json.hpp>

#include <iostream>

#include "base/error.h"
#include "data/corpus.h"
#include "text/jinja/interpreter.h"

namespace halftune {
namespace {

using nlohmann::json;

std::optional<ChatFormat> format_for(const json& request, const Tokenizer& tokenizer) {
  return ChatFormat::of_model(request.at("model").get<std::string>(), tokenizer,
                              parse_choice<ChatTemplate>(request.value("choice", "")));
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
    std::vector<ChatMessage> messages;
    for (const json& message : chat) messages.push_back({message.at("role"), message.at("content")});
    chats.push_back(answer_or_error([&]() -> json {
      const RenderedChat rendered = format.render(messages);
      return {{"text", rendered.text},
              {"replies", texts_of(rendered.text, rendered.replies)},
              {"prompt", format.prompt(messages)}};
    }));
  }
  return {{"kind", name_of(format.kind())},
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
    std::cout << halftune::answer_to(nlohmann::json::parse(std::cin)) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
