#include "text/jinja/program.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace halftune::jinja;
  const auto turn = [](const char* role, const char* content) {
    return Value(Entries{{"role", Value(role)}, {"content", Value(content)}});
  };
  try {
    render_template(
        parse_template({data, size}),
        {{"messages", Value(List{turn("user", " 猫?\n"), turn("assistant", "<think>a</think>b")})},
         {"bos_token", Value("<s>")},
         {"eos_token", Value("</s>")}});
    return 0;
  } catch (const halftune::InputError&) {
    return 0;
  }
}
