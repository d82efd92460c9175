#include "tasks/caption/reply_caption.h"

#include <algorithm>
#include <regex>
#include <vector>

#include "data/images/captions.h"

namespace halftune {
namespace {

std::vector<std::string> reply_pieces(const std::string& text, std::string_view endings) {
  std::vector<std::string> pieces(1);
  for (const char letter : text) {
    const std::string& last = pieces.back();
    if (letter == ' ' && !last.empty() && endings.find(last.back()) != std::string_view::npos) {
      pieces.emplace_back();
    } else {
      pieces.back() += letter;
    }
  }
  return pieces;
}

std::string without_preamble(const std::string& text) {
  static const std::regex preamble(
      "^(In (this|the) (image|picture),? (we can see|I can see|there is|there are)|"
      "The (main )?subject of (this|the) (image|picture) is|"
      "(This|The) (image|picture) (shows|depicts|features|displays|contains)),? (?=[a-z])",
      std::regex::icase);
  std::string rest = std::regex_replace(text, preamble, "");
  if (rest.size() < text.size()) rest.front() = static_cast<char>(std::toupper(rest.front()));
  return rest;
}

}  // namespace

std::string caption_of_reply(std::string reply, bool was_cut_off) {
  if (constexpr std::string_view end = "</think>"; reply.find(end) != std::string::npos) {
    reply.erase(0, reply.rfind(end) + end.size());
  } else if (trim(reply).starts_with("<think>")) {
    return "";
  }
  const std::string line = without_preamble(tidy_caption(reply));
  // A list that never ends has no sentences.
  std::vector<std::string> pieces = reply_pieces(line, ".!?");
  const bool is_list = was_cut_off && pieces.size() == 1;
  if (is_list) pieces = reply_pieces(line, ",");
  if (was_cut_off && pieces.size() > 1 && !pieces.back().ends_with('.')) pieces.pop_back();
  std::vector<std::string> kept;
  for (const std::string& piece : pieces) {
    if (std::ranges::count(kept, piece) == 0) kept.push_back(piece);
  }
  std::string caption = join(kept, " ");
  if (is_list && caption.ends_with(',')) caption.pop_back();
  return caption;
}

}  // namespace halftune
