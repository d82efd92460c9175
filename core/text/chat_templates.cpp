#include "text/chat_templates.h"

#include <ctime>
#include <iomanip>

#include "base/bounded_json.h"
#include "base/error.h"

namespace halftune {
namespace {

constexpr std::size_t largest_template = std::size_t{1} << 20U;

constexpr std::string_view chatml_turns = R"({%- for turn in messages -%}
  {{ '<|im_start|>' ~ turn.role ~ '\n' ~ turn.content ~ '<|im_end|>\n' }}
{%- endfor -%}
{{ '<|im_start|>assistant\n' if add_generation_prompt else '' }})";

constexpr std::string_view llama3_turns = R"({%- for turn in messages -%}
  {{ '<|start_header_id|>' ~ turn.role ~ '<|end_header_id|>\n\n' ~ turn.content | trim ~ '<|eot_id|>' }}
{%- endfor -%}
{{ '<|start_header_id|>assistant<|end_header_id|>\n\n' if add_generation_prompt else '' }})";

// The other kinds have no turn for the system, and cannot tell who speaks unless the two take turns.
constexpr std::string_view system_apart = R"({%- set has_system = messages[0].role == 'system' -%}
{%- set turns = messages[1:] if has_system else messages -%}
{%- for turn in turns -%}
  {%- if turn.role != ['user', 'assistant'][loop.index0 % 2] -%}
    {{ raise_exception('After any system message, the user and the assistant must take turns') }}
  {%- endif -%}
{%- endfor -%}
)";

constexpr std::string_view llama2_turns = R"({%- for turn in turns -%}
  {%- if turn.role == 'user' -%}
    {%- set system = '<<SYS>>\n' ~ messages[0].content ~ '\n<</SYS>>\n\n' if has_system and loop.first else '' -%}
    {{ ('' if loop.first else bos_token) ~ '[INST] ' ~ (system ~ turn.content) | trim ~ ' [/INST]' }}
  {%- else -%}
    {{ ' ' ~ turn.content | trim ~ ' ' ~ eos_token }}
  {%- endif -%}
{%- endfor -%})";

constexpr std::string_view mistral_turns = R"({%- for turn in turns -%}
  {%- if turn.role == 'user' -%}
    {%- set system = messages[0].content ~ '\n\n' if has_system and loop.first else '' -%}
    {{ '[INST] ' ~ system ~ turn.content ~ ' [/INST]' }}
  {%- else -%}
    {{ ' ' ~ turn.content | trim ~ eos_token }}
  {%- endif -%}
{%- endfor -%})";

constexpr std::string_view alpaca_turns = R"({%- if has_system -%}
  {{ messages[0].content | trim }}
{%- else -%}
  {{ 'Below is an instruction that describes a task' }}
  {{- ', paired with an input that provides further context' if '\n### Input:\n' in turns[0].content else '' }}
  {{- '. Write a response that appropriately completes the request.' }}
{%- endif -%}
{%- for turn in turns -%}
  {%- if turn.role == 'user' -%}
    {{ '\n\n### Instruction:\n' ~ turn.content | trim }}
  {%- else -%}
    {{ '\n\n### Response:\n' ~ turn.content | trim ~ eos_token }}
  {%- endif -%}
{%- endfor -%}
{{ '\n\n### Response:\n' if add_generation_prompt else '' }})";

// Empty if there is none.
std::string template_in(const nlohmann::json& config, const fs::path& file, const std::string& name) {
  const auto entry = config.find("chat_template");
  if (entry == config.end() || entry->is_null()) return "";
  if (entry->is_string()) return name == "default" ? entry->get<std::string>() : "";
  for (const nlohmann::json& named : *entry) {
    if (named.contains("name") && named["name"] == name && named.contains("template") &&
        named["template"].is_string()) {
      return named["template"].get<std::string>();
    }
  }
  if (name != "default") return "";
  throw InputError(file.string(), ": has no chat template named \"default\".");
}

void require_small_template(const fs::path& file, std::size_t size) {
  if (size > largest_template)
    throw InputError(file.string(), ": its chat template has more than ", readable_bytes(largest_template),
                     ".");
}

// Unset if there is no such file.
std::optional<std::string> template_file(const fs::path& file) {
  std::error_code absent;
  const std::size_t size = fs::file_size(file, absent);
  if (absent) return std::nullopt;
  require_small_template(file, size);
  return read_file(file);
}

void add_special_tokens(const nlohmann::json& names, ModelTemplate& found) {
  for (const auto& [name, entry] : names.items()) {
    const nlohmann::json token = entry.is_object() ? entry.value("content", nlohmann::json()) : entry;
    if (name.ends_with("_token") && token.is_string())
      found.special_tokens.emplace_back(name, token.get<std::string>());
  }
}

}  // namespace

std::optional<ModelTemplate> read_model_template(const fs::path& folder) {
  const nlohmann::json config = json_if_present(folder / "tokenizer_config.json");
  ModelTemplate found{.file = folder / "chat_template.jinja"};
  if (const auto source = template_file(found.file)) {
    found.source = *source;
    found.tool_source = template_file(folder / "additional_chat_templates" / "tool_use.jinja").value_or("");
  } else {
    for (const char* name : {"tokenizer_config.json", "chat_template.json"}) {
      found.file = folder / name;
      const nlohmann::json holder = json_if_present(found.file);
      found.source = template_in(holder, found.file, "default");
      found.tool_source = template_in(holder, found.file, "tool_use");
      require_small_template(found.file, std::max(found.source.size(), found.tool_source.size()));
      if (!found.source.empty()) break;
    }
  }
  if (trim(found.source).empty()) return std::nullopt;
  add_special_tokens(json_if_present(folder / "special_tokens_map.json"), found);
  add_special_tokens(config, found);
  add_special_tokens(config.value("extra_special_tokens", nlohmann::json::object()), found);
  return found;
}

std::string built_in_template(ChatTemplate kind, bool opens_with_token) {
  const std::string_view opening = opens_with_token ? "{{ bos_token }}\n" : "";
  switch (kind) {
    case ChatTemplate::chatml:
      return concat(opening, chatml_turns);
    case ChatTemplate::llama3:
      return concat(opening, llama3_turns);
    case ChatTemplate::llama2:
      return concat(opening, system_apart, llama2_turns);
    case ChatTemplate::mistral:
      return concat(opening, system_apart, mistral_turns);
    case ChatTemplate::alpaca:
      break;
  }
  return concat(opening, system_apart, alpaca_turns);
}

bool is_built_in_template(std::string_view source) {
  for (std::size_t kind = 0; kind < spellings(ChatTemplate{}).size(); ++kind) {
    for (const bool opens : {false, true}) {
      if (source == built_in_template(static_cast<ChatTemplate>(kind), opens)) return true;
    }
  }
  return false;
}

std::optional<ChatTemplate> resembled_template(std::string_view before_reply, std::string_view with_system) {
  const auto has = [&](std::string_view mark) { return before_reply.find(mark) != std::string_view::npos; };
  if (has("<|im_start|>assistant")) return ChatTemplate::chatml;
  if (has("<|start_header_id|>assistant")) return ChatTemplate::llama3;
  if (has("### Response:")) return ChatTemplate::alpaca;
  if (!has("[/INST]")) return std::nullopt;
  return with_system.find("<<SYS>>") == std::string_view::npos ? ChatTemplate::mistral : ChatTemplate::llama2;
}

std::string local_day() {
  const std::time_t now = std::time(nullptr);
  std::tm date{};
  localtime_r(&now, &date);
  return concat(std::put_time(&date, "%Y-%m-%d"));
}

}  // namespace halftune
