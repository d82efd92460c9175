#include <rapidcheck/gtest.h>

#include "tests/support/mutation.h"
#include "tests/support/test_files.h"
#include "text/jinja/builtins.h"
#include "text/jinja/program.h"

// Agreement with Jinja is tested in tests/reference/test_chats.py.
namespace halftune {
namespace {

std::string jinja_output(const std::string& source) {
  return jinja::render_template(jinja::parse_template(source), {});
}

void expect_jinja_refusals(const std::vector<std::pair<std::string, std::string>>& cases) {
  for (const auto& [source, cause] : cases) {
    EXPECT_THAT([&text = source] { jinja_output(text); }, refuses_with(cause)) << source.substr(0, 200);
  }
}

std::string many_times(const std::string& text) { return join(std::vector(50'000, text), ""); }

TEST(Jinja, BadSyntaxIsRefusedWithItsLine) {
  expect_jinja_refusals({{"a\n{{ 1", "never closes a tag on line 2"},
                         {"{# a", "never closes a comment"},
                         {"{{ 'a }}", "never closes a quote"},
                         {R"({{ '\ud800' }})", "escape that is no character"},
                         {"{% if a %}", "ends inside a block"},
                         {"\n\n{% include 'a' %}", "unexpected \"include\" on line 3"},
                         {"{% endif %}", "unexpected \"endif\""},
                         {"{{ 99999999999999999999 }}", "unexpected"},
                         {"{% break %}", "outside a loop"}});
}

TEST(Jinja, WhatItCannotDoExactlyIsRefusedOnlyWhereItRuns) {
  EXPECT_EQ(jinja_output("{% if false %}{{ a | wordwrap(3) is prime }}{% endif %}b"), "b");
  expect_jinja_refusals({{"\n{{ 'a' | wordwrap }}", "filter \"wordwrap\", which is not supported on line 2"},
                         {"{{ [1] | join(attribute='a') }}", "filter \"join\""},
                         {"{{ 1 is prime }}", "test \"prime\""},
                         {"{{ [].append(1) }}", "method \"append\""},
                         {"{{ '{0:>3}'.format(1) }}", "formats a text"},
                         {"{{ lipsum() }}", "function \"lipsum\""},
                         {"{{ a | tojson }}", "something undefined"},
                         {"{{ a + 'b' }}", "something undefined"},
                         {"{{ a.b }}", "\"b\" of something undefined"},
                         {"{{ 1 % 0 }}", "divides by zero"}});
}

TEST(Jinja, WithoutAClockTheDateIsFixed) {
  EXPECT_EQ(jinja_output("{{ strftime_now is defined }} {{ strftime_now('%d %b %Y, %m%%') }}"),
            "False 26 Jul 2024, 07%");
  EXPECT_EQ(jinja::render_template(jinja::parse_template("{{ strftime_now('%A %-d %B') }}"),
                                   {{jinja::clock_name, jinja::Value(std::string("2020-02-09"))}}),
            "Sunday 9 February");
}

TEST(Jinja, ARaisedExceptionKeepsItsWords) {
  EXPECT_THAT([] { jinja_output("{{ raise_exception('No ' ~ 1) }}"); },
              testing::ThrowsMessage<jinja::Raised>(testing::StrEq("No 1")));
}

TEST(Jinja, DepthTimeAndMemoryAreBounded) {
  const auto repeating = [](const std::string& start, const std::string& step) {
    return concat("{% set n = namespace(x=", start, ") %}{% for i in range(99999) %}{% set n.x = ", step,
                  " %}{% endfor %}");
  };
  expect_jinja_refusals({
      {"{{ " + many_times("(") + " }}", "nested too deeply"},
      {"{{ 1" + many_times(" + 1") + " }}", "nested too deeply"},
      {"{{ " + many_times("not ") + "1 }}", "nested too deeply"},
      {many_times("{% if 1 %}"), "nested too deeply"},
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "calls itself too deeply"},
      {"{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "takes too long"},
      {"{{ ('a' * 999999 ~ 'b') in 'a' * 9999999 }}", "takes too long"},
      {"{{ (['a' * 999999] + ['a' * 9999999]) | map('list') }}", "takes too long"},
      {"{{ range(1, 2, 0) | length }}{{ range(2, 1, 0) }}", "counts past"},
      {"{{ 'abcd' * 2000000000 }}", "more than 64.0 MiB"},
      {repeating("'a'", "n.x ~ n.x"), "takes too long"},
      {repeating("2", "n.x * n.x"), "too large a number"},
      {repeating("1", "[n.x]"), "more than 32 levels"},
      {repeating("1", "[n.x, n.x]"), "more than 64.0 MiB"},
      {repeating("1", "n"), "namespace inside"},
  });
}

RC_GTEST_PROP(Jinja, AMutatedTemplateRunsOrIsRefused, ()) {
  const std::string source = mutated(
      R"({% set n = namespace(a=[1, 'é']) %}{% macro m(x, y=2) %}{{ x[::-1] | trim ~ y }}{% endmacro -%})"
      R"({# c #}{% for k, v in {'k': 'a\u732b'}.items() if v is string %}{{ m(v) if not loop.last else k }})"
      R"({% else %}{{ n.a[0] % 2 }}{% endfor %}{{ 'a,b'.split(',')[-1] + (n.a | join('-')) }})");
  try {
    RC_ASSERT(jinja_output(source) == jinja_output(source));
  } catch (const InputError& error) {
    RC_ASSERT(std::string_view(error.what()).size() > 10U);
  }
}

}  // namespace
}  // namespace halftune
