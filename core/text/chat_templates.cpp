#include "text/chat_templates.h"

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
std::string template_in(const nlohmann::json& config, const fs::path& file) {
  const auto entry = config.find("chat_template");
  if (entry == config.end() || entry->is_null()) return "";
  if (entry->is_string()) return entry->get<std::string>();
  for (const nlohmann::json& named : *entry) {
    if (named.contains("name") && named["name"] == "default" && named.contains("template") &&
        named["template"].is_string()) {
      return named["template"].get<std::string>();
    }
  }
  throw InputError(file.string(), ": has no chat template named \"default\".");
}

}  // namespace

std::optional<ModelTemplate> read_model_template(const fs::path& folder) {
  const nlohmann::json config = json_if_present(folder / "tokenizer_config.json");
  ModelTemplate found{.file = folder / "chat_template.jinja"};
  std::error_code absent;
  const std::size_t size = fs::file_size(found.file, absent);
  if (!absent && size <= largest_template) {
    found.source = read_file(found.file);
  } else if (absent) {
    found.file = folder / "tokenizer_config.json";
    found.source = template_in(config, found.file);
    if (found.source.empty()) {
      found.file = folder / "chat_template.json";
      found.source = template_in(json_if_present(found.file), found.file);
    }
  }
  if ((absent ? found.source.size() : size) > largest_template) {
    throw InputError(found.file.string(), ": its chat template has more than ",
                     readable_bytes(largest_template), ".");
  }
  if (trim(found.source).empty()) return std::nullopt;
  for (const char* name : {"unk_token", "pad_token", "sep_token", "cls_token", "mask_token"}) {
    nlohmann::json token = config.value(name, nlohmann::json());
    if (token.is_object()) token = token.value("content", nlohmann::json());
    if (token.is_string()) found.special_tokens.emplace_back(name, token.get<std::string>());
  }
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

}  // namespace halftune
