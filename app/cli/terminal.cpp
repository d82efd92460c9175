#include "app/cli/terminal.h"

#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <unistd.h>

#include "app/cli/output.h"
#include "base/bounded_json.h"
#include "base/shell.h"
#include "project/value.h"

namespace halftune {

std::string printable(std::string_view text) {
  std::string shown;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto next = static_cast<unsigned char>(at + 1 < text.size() ? text[at + 1] : '\0');
    // U+0080 to U+009F are controls too.
    if (text[at] == '\xc2' && next >= 0x80 && next <= 0x9F) {
      shown += fmt::format("\\u{:04x}", next);
      ++at;
    } else if (is_control(text[at]) && text[at] != '\n' && text[at] != '\t') {
      shown += fmt::format("\\u{:04x}", static_cast<unsigned char>(text[at]));
    } else {
      shown += text[at];
    }
  }
  return shown;
}

void print_result(const std::string& text, std::string_view ending) {
  write_to(Stream::out, concat(::isatty(STDOUT_FILENO) == 1 ? printable(text) : text, ending));
}

void print_line(const std::string& text) { write_to(Stream::out, printable(text) + '\n'); }

void print_json(const nlohmann::ordered_json& value) { print_line(json_line(value)); }

void print_warning(const std::string& message) {
  write_to(Stream::errors, "warning: " + printable(message) + "\n");
}

void print_error(const std::string& message) {
  write_to(Stream::errors, "error: " + printable(message) + "\n");
}

std::string short_path(const fs::path& path) {
  std::error_code ignored;
  const fs::path relative = path.lexically_relative(fs::current_path(ignored));
  return (relative.empty() || *relative.begin() == ".." ? path : relative).string();
}

std::string path_to_type(const fs::path& path) { return shell_word(short_path(path)); }

std::string counted(std::int64_t count, const std::string& noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string one_line(const std::string& text) {
  constexpr std::size_t longest = 400;
  const std::string quoted =
      nlohmann::json(text.substr(0, longest)).dump(-1, ' ', false, nlohmann::json::error_handler_t::ignore);
  return text.size() > longest ? quoted + "..." : quoted;
}

std::string model_line(const ModelSummary& model) {
  if (model.medium == Medium::text) {
    return fmt::format("{}, {} parameters, {} tokens of context, {} chat template", model.title,
                       readable_count(model.parameters), model.context_length,
                       model.chat_template       ? name_of(*model.chat_template)
                       : model.has_chat_template ? "its own"
                                                 : "no known");
  }
  if (!model.parts.empty()) {
    return fmt::format("{}, {}, {} parameters in {}, {} px", model.title,
                       model.variant ? name_of(*model.variant) : "base or distilled",
                       readable_count(model.parts.front().parameters), model.parts.front().storage,
                       model.resolution);
  }
  return fmt::format("{}, {} prediction (from {}){}, {} px", model.title, name_of(model.prediction),
                     model.prediction_evidence, model.zero_terminal_snr ? ", zero terminal SNR" : "",
                     model.resolution);
}

nlohmann::ordered_json model_json(const ModelSummary& model) {
  if (model.medium == Medium::text) {
    return {{"family", model.family},
            {"parameters", model.parameters},
            {"context_length", model.context_length},
            {"chat_template",
             model.chat_template ? nlohmann::ordered_json(name_of(*model.chat_template)) : nullptr},
            {"has_chat_template", model.has_chat_template}};
  }
  nlohmann::ordered_json facts = {{"family", model.family},
                                  {"prediction", name_of(model.prediction)},
                                  {"prediction_evidence", model.prediction_evidence},
                                  {"zero_terminal_snr", model.zero_terminal_snr},
                                  {"resolution", model.resolution}};
  if (model.parts.empty()) return facts;
  facts["variant"] = model.variant ? nlohmann::ordered_json(name_of(*model.variant)) : nullptr;
  for (const ModelPart& part : model.parts) {
    facts[part.name] = part.problem.empty() ? nlohmann::ordered_json{{"path", part.path.string()},
                                                                     {"parameters", part.parameters},
                                                                     {"storage", part.storage}}
                                            : nlohmann::ordered_json{{"problem", part.problem}};
  }
  return facts;
}

std::string readable_count(std::int64_t count) {
  const auto amount = static_cast<double>(count);
  if (amount >= 1e9) return fmt::format("{:.2f} billion", amount / 1e9);
  return amount >= 1e6 ? fmt::format("{:.1f} million", amount / 1e6) : std::to_string(count);
}

}  // namespace halftune
