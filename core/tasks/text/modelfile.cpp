#include "tasks/text/modelfile.h"

#include "base/utf8.h"
#include "families/decoder/files/gguf_architecture.h"
#include "tasks/text/go_template.h"
#include "text/regex.h"

namespace halftune {
namespace {

// A Modelfile has no escapes. Its parser drops what is not printable, and ends a value at the first line that
// ends in the quotes that opened it.
bool modelfile_can_hold(std::string_view text) {
  static const Regex lost(R"([^\p{L}\p{M}\p{N}\p{P}\p{S} \t\r\n]|"""[ \t]*[\r\n])");
  return is_utf8(text) && lost.matches(text).empty();
}

std::string modelfile_line(std::string_view instruction, const std::string& value) {
  const std::string_view quotes = value.find('"') == std::string::npos ? "\"" : R"(""")";
  return concat(instruction, " ", quotes, value, quotes, "\n");
}

template <typename Value>
const Value* gguf_entry(const GgufMetadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  return found == metadata.end() ? nullptr : std::get_if<Value>(&found->second);
}

std::string token_before_prompts(const GgufMetadata& metadata) {
  const auto* adds = gguf_entry<bool>(metadata, "tokenizer.ggml.add_bos_token");
  const auto* id = gguf_entry<std::uint32_t>(metadata, "tokenizer.ggml.bos_token_id");
  if (adds == nullptr || !*adds || id == nullptr) return "";
  return gguf_entry<std::vector<std::string>>(metadata, "tokenizer.ggml.tokens")->at(*id);
}

// Unset if we cannot run the template.
std::optional<ChatFormat> runnable_format(const TextModel& model) {
  try {
    return model.chat_format();
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::string renderer_line(const TextModel& model, Channel& channel) {
  if (model.other_template()) {
    channel.warn(
        "Ollama writes this family's conversations in the family's usual template, and not in the one that "
        "was chosen. llama.cpp and LM Studio use the one in the GGUF file.");
  }
  const std::optional<ChatFormat> format = runnable_format(model);
  if (!format) return "";
  const std::string prompt = format->prompt({.messages = {{.role = "user", .content = "Hello"}}});
  const std::string name = model.family.gguf->ollama_renderer(prompt);
  return name.empty() ? "" : concat("RENDERER ", name, "\n");
}

// Ollama takes the Jinja in the GGUF file only if there is no TEMPLATE, or if the Jinja knows tools or
// reasoning. Before its release 0.30 it never did, and guessed at one of its own.
std::string template_line(const TextModel& model, const GoTemplateOptions& options, Channel& channel) {
  const std::optional<ChatFormat> format = runnable_format(model);
  if (const auto source = format ? go_template(*format, options) : std::nullopt)
    return modelfile_line("TEMPLATE", *source);
  channel.warn(
      "A Modelfile cannot express this chat template, so Ollama may write conversations in another. "
      "llama.cpp and LM Studio use the one in the GGUF file.");
  return "";
}

std::string chat_lines(const TextModel& model, const GgufMetadata& metadata, const std::string& jinja,
                       const std::string& system, Channel& channel) {
  const bool states_system = !system.empty() && modelfile_can_hold(system);
  std::string line =
      model.family.gguf->ollama_renderer
          ? renderer_line(model, channel)
          : template_line(model, {token_before_prompts(metadata), states_system ? "" : system}, channel);
  if (states_system) return line + modelfile_line("SYSTEM", system);
  const bool template_is_used = line.starts_with("TEMPLATE") && jinja.find("tool") == std::string::npos;
  if (!system.empty() && !template_is_used) {
    channel.warn(
        "A Modelfile's SYSTEM cannot hold invisible characters, or a line that ends in three quotes, as the "
        "system message has. Send it with each conversation, or give another with --system.");
  }
  return line;
}

}  // namespace

std::string modelfile_text(const std::string& gguf_name, const TextModel& model,
                           const GgufDescription& description, const std::string& system, Channel& channel) {
  if (!modelfile_can_hold(gguf_name) || gguf_name.find_first_of("\r\n") != std::string::npos) {
    throw InputError(gguf_name,
                     ": has a line break or an invisible character in its name, which Ollama cannot ",
                     "read. Choose another name.");
  }
  std::string text = concat("FROM ./", gguf_name, "\n");
  if (const auto* jinja = gguf_entry<std::string>(description.metadata, "tokenizer.chat_template")) {
    text += chat_lines(model, description.metadata, *jinja, system, channel);
  } else if (!system.empty()) {
    throw InputError("A system message belongs to a chat, and this model has no chat template. ",
                     choose_a_template());
  }
  for (const std::string& stop : description.stop_texts) {
    if (!stop.empty() && modelfile_can_hold(stop)) text += modelfile_line("PARAMETER stop", stop);
  }
  return text;
}

fs::path modelfile_path(const fs::path& gguf, const std::string& text) {
  const auto is_usable = [&](const fs::path& path) {
    std::error_code unknown;
    const fs::file_status status = fs::symlink_status(path, unknown);
    return !fs::exists(status) || (fs::is_regular_file(status) &&
                                   fs::file_size(path, unknown) == text.size() && read_file(path) == text);
  };
  fs::path path = gguf.parent_path() / "Modelfile";
  for (int number = 1; !is_usable(path); ++number)
    path.replace_filename(concat(gguf.stem().string(), number == 1 ? "" : concat("-", number), ".Modelfile"));
  return path;
}

}  // namespace halftune
