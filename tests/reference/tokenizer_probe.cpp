// Shows test_tokenizers.py what a model's tokenizer does. Usage: tokenizer-probe FOLDER < REQUEST > ANSWER

#include <nlohmann/json.hpp>

#include <chrono>
#include <iostream>

#include "base/error.h"
#include "text/tokenizer.h"

namespace halftune {
namespace {

using nlohmann::json;
using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

json json_of(const std::optional<TokenId>& id) { return id ? json(*id) : json(); }

json answer_to(const fs::path& folder, const json& request) {
  const auto start = Clock::now();
  const Tokenizer tokenizer(folder);
  json answer = {{"load_seconds", seconds_since(start)},
                 {"size", tokenizer.size()},
                 {"opening", tokenizer.opening()},
                 {"beginning", {json_of(tokenizer.beginning().id), tokenizer.beginning().text}},
                 {"ending", {json_of(tokenizer.ending().id), tokenizer.ending().text}}};
  for (const json& entry : request.at("encode")) {
    const auto text = entry.get<std::string>();
    const auto before = Clock::now();
    const Encoding encoding = tokenizer.encode(text);
    const double seconds = seconds_since(before);
    answer["encode"].push_back({{"ids", encoding.ids}, {"ends", encoding.ends}, {"seconds", seconds}});
  }
  for (const json& ids : request.at("decode")) {
    answer["decode"].push_back(tokenizer.decode(ids.get<std::vector<TokenId>>()));
  }
  for (const json& id : request.at("bytes")) {
    const std::string bytes = tokenizer.bytes_of_token(id.get<TokenId>());
    answer["bytes"].push_back(std::vector<unsigned char>(bytes.begin(), bytes.end()));
  }
  for (const json& text : request.at("added")) {
    answer["added"].push_back(json_of(tokenizer.added_token(text.get<std::string>())));
  }
  return answer;
}

}  // namespace
}  // namespace halftune

int main(int count, char** arguments) try {
  if (count != 2) throw halftune::InputError("Usage: tokenizer-probe FOLDER < REQUEST > ANSWER");
  std::ios::sync_with_stdio(false);
  std::cout << halftune::answer_to(arguments[1], nlohmann::json::parse(std::cin)).dump();
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
