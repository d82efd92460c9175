#include "hub/environment.h"

#include <algorithm>
#include <initializer_list>
#include <system_error>

#include "base/error.h"
#include "base/process.h"
#include "project/paths.h"

namespace halftune {
namespace {

std::string first_set(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (std::string value = environment_variable(variable); !value.empty()) return value;
  }
  return "";
}

bool is_switched_on(std::initializer_list<const char*> variables) {
  const std::string value = ascii_lower(first_set(variables));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

fs::path chosen_path(std::initializer_list<const char*> variables, const fs::path& usual) {
  const std::string value = first_set(variables);
  return value.empty() ? usual : resolve_path(value, ".", Backslashes::literal);
}

fs::path hub_home() { return chosen_path({"HF_HOME"}, cache_folder().parent_path() / "huggingface"); }

}  // namespace

fs::path hub_cache_folder() {
  return chosen_path({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() / "hub");
}

bool hub_is_offline() { return is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}); }

std::string hub_endpoint() {
  std::string endpoint = first_set({"HF_ENDPOINT"});
  if (endpoint.empty()) return "https://huggingface.co";
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!endpoint.starts_with("https://") && !endpoint.starts_with("http://")) {
    throw InputError("HF_ENDPOINT is not a web address. Start it with https://, or unset it.");
  }
  return endpoint;
}

std::string hub_certificates_file() { return first_set({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"}); }

HubToken hub_token() {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return {};
  const char* variable = first_set({"HF_TOKEN"}).empty() ? "HUGGING_FACE_HUB_TOKEN" : "HF_TOKEN";
  HubToken token{first_set({variable}), variable};
  const fs::path file = chosen_path({"HF_TOKEN_PATH"}, hub_home() / "token");
  if (std::error_code absent; token.text.empty() && fs::is_regular_file(file, absent))
    token = {read_file(file), file.string()};
  // It goes into a header, which a line break would end.
  std::erase_if(token.text, [](unsigned char letter) { return letter <= ' '; });
  return token;
}

}  // namespace halftune
