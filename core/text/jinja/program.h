#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace halftune::jinja {

struct Token {
  // The marks around tags are symbols: "{{", "{%", and "%}" for the end of either.
  enum class Kind { text, symbol, name, string, number, end };
  Kind kind = Kind::end;
  std::string spelling;
  int line = 0;
};

// With Jinja's trim_blocks and lstrip_blocks, as transformers sets them. The last token is an `end`. Throws
// InputError.
std::vector<Token> tokens_of(std::string_view source);

struct Expression {
  enum class Kind {
    constant,
    variable,
    list,
    mapping,      // keys and values in turn
    member,       // a.name
    item,         // a[b]
    slice,        // a[b:c:d]
    negation,     // not a
    conjunction,  // a and b
    alternative,  // a or b
    choice,       // a if b else c
    operation,    // a + b, a < b, a in b
    function,     // name(a, b)
    method,       // a.name(b)
    filter,       // a | name(b)
    test,         // a is name(b)
  };
  Kind kind = Kind::constant;
  std::string name;
  Value constant;
  std::vector<Expression> operands;
  std::vector<std::string> keywords;  // of the last operands
  int height = 0;
};

using Block = std::vector<Statement>;

// The variable by which a statement's expression knows the text of its block.
inline constexpr std::string_view captured_name = "captured text";

struct Statement {
  enum class Kind {
    output,      // the expression, a block to capture, or both
    branch,      // a block for each condition, and one for "else"
    loop,        // names, the items and the condition, the body and "else"
    assignment,  // names, and the same
    macro,       // names of the parameters, their defaults and the body
    scope,       // a block
    leave_loop,
    next_item,
  };
  Kind kind = Kind::output;
  int line = 0;
  std::string name;  // of the macro, or of the namespace that is assigned to
  std::vector<std::string> names;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

// Throws InputError. Filters, tests and functions are looked up only when they run.
Block parse_template(std::string_view source);

// A variable of this name holds the day, as in 2027-01-31, that the function of this name tells.
inline constexpr const char* clock_name = "strftime_now";

// A template is a stranger's file, so its depth, time and memory are bounded, by counting rather than by the
// clock. Throws Raised if it calls raise_exception, and InputError for any other failure.
std::string render_template(const Block& program, const Entries& variables);

}  // namespace halftune::jinja
