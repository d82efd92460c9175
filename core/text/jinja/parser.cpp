#include <algorithm>
#include <charconv>
#include <initializer_list>
#include <iterator>

#include "text/jinja/program.h"

namespace halftune::jinja {
namespace {

constexpr int deepest_syntax = 100;

using Spellings = std::initializer_list<std::string_view>;

Expression constant_of(Value value) { return {.constant = std::move(value)}; }

class Parser {
 public:
  explicit Parser(std::string_view source) : tokens_(tokens_of(source)) {}

  // Up to a tag with one of those names, which is the next token afterwards.
  Block block(Spellings enders) {
    descend();
    Block statements;
    while (enders.size() > 0 || peek().kind != Token::Kind::end) {
      const int line = peek().line;
      if (accept("{%")) {
        if (sees(enders)) break;
        statements.push_back(tag());
      } else if (accept("{{")) {
        statements.emplace_back().expressions.push_back(tuple());
        expect("%}");
      } else {
        statements.emplace_back().expressions.push_back(constant_of(Value(take(Token::Kind::text))));
      }
      statements.back().line = line;
    }
    --depth_;
    return statements;
  }

 private:
  using Kind = Expression::Kind;

  const Token& peek(std::size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }

  bool sees(Spellings spellings, std::size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::symbol || token.kind == Token::Kind::name) &&
           std::ranges::find(spellings, token.spelling) != spellings.end();
  }

  [[noreturn]] void refuse_token() const {
    if (peek().kind == Token::Kind::end) throw InputError("ends inside a block");
    throw InputError("has an unexpected \"", peek().spelling.substr(0, 80), "\" on line ", peek().line);
  }

  bool accept(std::string_view spelling) { return sees({spelling}) && ++at_ > 0; }

  void expect(std::string_view spelling) {
    if (!accept(spelling)) refuse_token();
  }

  std::string take(Token::Kind kind) {
    if (peek().kind != kind) refuse_token();
    return tokens_[at_++].spelling;
  }

  void require_shallow(int depth) const {
    if (depth > deepest_syntax) throw InputError("is nested too deeply on line ", peek().line);
  }
  void descend() { require_shallow(++depth_); }

  // The rest of an opening tag, and what follows it.
  Block body(Spellings enders) {
    expect("%}");
    return block(enders);
  }

  std::vector<std::string> targets() {
    const bool bracketed = accept("(");
    std::vector<std::string> names = {take(Token::Kind::name)};
    while (accept(",")) names.push_back(take(Token::Kind::name));
    if (bracketed) expect(")");
    return names;
  }

  Statement tag() {
    Statement statement;
    if (accept("if")) {
      statement = branch();
    } else if (accept("for")) {
      statement = loop();
    } else if (accept("set")) {
      statement = assignment();
    } else if (accept("macro")) {
      statement = macro();
    } else if (accept("generation")) {
      statement.kind = Statement::Kind::scope;
      statement.blocks.push_back(body({"endgeneration"}));
      expect("endgeneration");
    } else if (accept("with")) {
      statement = with();
    } else if (accept("filter")) {
      statement = filter_block();
    } else if (accept("break")) {
      statement.kind = Statement::Kind::leave_loop;
    } else {
      expect("continue");
      statement.kind = Statement::Kind::next_item;
    }
    expect("%}");
    return statement;
  }

  Statement branch() {
    Statement statement{.kind = Statement::Kind::branch};
    do {
      statement.expressions.push_back(expression());
      statement.blocks.push_back(body({"elif", "else", "endif"}));
    } while (accept("elif"));
    statement.blocks.push_back(accept("else") ? body({"endif"}) : Block{});
    expect("endif");
    return statement;
  }

  Statement loop() {
    Statement statement{.kind = Statement::Kind::loop, .names = targets()};
    expect("in");
    statement.expressions.push_back(alternative());
    if (accept("if")) statement.expressions.push_back(expression());
    statement.blocks.push_back(body({"else", "endfor"}));
    statement.blocks.push_back(accept("else") ? body({"endfor"}) : Block{});
    expect("endfor");
    return statement;
  }

  Statement assignment() {
    Statement statement{.kind = Statement::Kind::assignment};
    if (sees({"."}, 1)) {
      statement.name = take(Token::Kind::name);
      expect(".");
      statement.names = {take(Token::Kind::name)};
    } else {
      statement.names = targets();
    }
    if (accept("=")) {
      statement.expressions.push_back(tuple());
    } else {
      if (accept("|")) statement.expressions.push_back(filtered_capture());
      statement.blocks.push_back(body({"endset"}));
      expect("endset");
    }
    return statement;
  }

  Statement with() {
    Block inner;
    while (!sees({"%}"})) {
      inner.push_back({.kind = Statement::Kind::assignment, .line = peek().line});
      inner.back().names = {take(Token::Kind::name)};
      expect("=");
      inner.back().expressions.push_back(expression());
      accept(",");
    }
    std::ranges::move(body({"endwith"}), std::back_inserter(inner));
    expect("endwith");
    Statement statement{.kind = Statement::Kind::scope};
    statement.blocks.push_back(std::move(inner));
    return statement;
  }

  // Filters, each after a "|" but the first, on the text that a block captures.
  Expression filtered_capture() {
    Expression result{.kind = Kind::variable, .name = std::string(captured_name)};
    do {
      wrap(result, Kind::filter, take(Token::Kind::name));
      if (accept("(")) arguments(result);
    } while (accept("|"));
    return result;
  }

  Statement filter_block() {
    Statement statement;
    statement.expressions.push_back(filtered_capture());
    statement.blocks.push_back(body({"endfilter"}));
    expect("endfilter");
    return statement;
  }

  Statement macro() {
    Statement statement{.kind = Statement::Kind::macro, .name = take(Token::Kind::name)};
    expect("(");
    each_until(")", [&] {
      statement.names.push_back(take(Token::Kind::name));
      statement.expressions.push_back(accept("=") ? expression() : Expression{});
    });
    statement.blocks.push_back(body({"endmacro"}));
    expect("endmacro");
    return statement;
  }

  template <typename Read>
  void each_until(std::string_view closer, const Read& read) {
    while (!accept(closer)) {
      read();
      if (!sees({closer})) expect(",");
    }
  }

  void append(Expression& parent, Expression operand) const {
    parent.height = std::max(parent.height, operand.height + 1);
    require_shallow(parent.height);
    parent.operands.push_back(std::move(operand));
  }

  // Makes `inner` the first operand of a new expression.
  void wrap(Expression& inner, Kind kind, std::string name = "") const {
    Expression outer{.kind = kind, .name = std::move(name)};
    append(outer, std::move(inner));
    inner = std::move(outer);
  }

  Expression tuple() {
    Expression first = expression();
    if (sees({","})) wrap(first, Kind::list);
    while (accept(",") && !sees({")", "%}"})) append(first, expression());
    return first;
  }

  Expression expression() {
    descend();
    Expression result = alternative();
    while (accept("if")) {
      wrap(result, Kind::choice);
      append(result, alternative());
      append(result, accept("else") ? expression() : Expression{});
    }
    --depth_;
    return result;
  }

  Expression chain(Kind kind, Spellings operators, Expression (Parser::*operand)()) {
    Expression result = (this->*operand)();
    while (sees(operators)) {
      wrap(result, kind, take(peek().kind));
      append(result, (this->*operand)());
    }
    return result;
  }

  Expression alternative() { return chain(Kind::alternative, {"or"}, &Parser::conjunction); }
  Expression conjunction() { return chain(Kind::conjunction, {"and"}, &Parser::comparison); }
  Expression sum() { return chain(Kind::operation, {"+", "-"}, &Parser::concatenation); }
  Expression concatenation() { return chain(Kind::operation, {"~"}, &Parser::product); }
  Expression product() { return chain(Kind::operation, {"*", "/", "//", "%"}, &Parser::filtered); }

  Expression comparison() {
    int negations = 0;
    while (accept("not")) ++negations;
    Expression result = sum();
    if (sees({"in"}, 1) && accept("not")) ++negations;
    if (sees({"==", "!=", "<", "<=", ">", ">=", "in"})) {
      wrap(result, Kind::operation, take(peek().kind));
      append(result, sum());
      if (sees({"==", "!=", "<", "<=", ">", ">="})) {
        // The middle is copied, so nesting would double it each time.
        require_shallow(16 * result.operands[1].height);
        Expression second = result.operands[1];
        wrap(second, Kind::operation, take(Token::Kind::symbol));
        append(second, sum());
        wrap(result, Kind::conjunction);
        append(result, std::move(second));
      }
    }
    for (; negations > 0; --negations) wrap(result, Kind::negation);
    return result;
  }

  Expression filtered() {
    Expression result;
    if (sees({"-", "+"})) {
      result = constant_of(Value(std::int64_t{0}));
      wrap(result, Kind::operation, take(Token::Kind::symbol));
      append(result, postfixed());
    } else {
      result = postfixed();
    }
    while (sees({"|", "is"})) {
      const bool is_test = take(peek().kind) == "is";
      const bool negated = is_test && accept("not");
      wrap(result, is_test ? Kind::test : Kind::filter, take(Token::Kind::name));
      if (accept("(")) {
        arguments(result);
      } else if (is_test && sees_bare_argument()) {
        append(result, postfixed());
      }
      if (negated) wrap(result, Kind::negation);
    }
    return result;
  }

  // As in "x is equalto 3".
  bool sees_bare_argument() const {
    return peek().kind == Token::Kind::symbol ? sees({"[", "{"}) : !sees({"and", "or", "else", "if"});
  }

  void arguments(Expression& call) {
    each_until(")", [&] {
      if (sees({"*"}) && sees({"*"}, 1)) {
        at_ += 2;
        call.keywords.emplace_back("**");
      } else if (sees({"="}, 1) || !call.keywords.empty()) {
        call.keywords.push_back(take(Token::Kind::name));
        expect("=");
      }
      append(call, expression());
    });
  }

  Expression postfixed() {
    Expression result = primary();
    while (sees({".", "["})) {
      if (take(Token::Kind::symbol) == "[") {
        subscript(result);
      } else if (peek().kind == Token::Kind::number) {
        wrap(result, Kind::item);
        append(result, primary());
      } else {
        wrap(result, sees({"("}, 1) ? Kind::method : Kind::member, peek().spelling);
        take(Token::Kind::name);
        if (accept("(")) arguments(result);
      }
    }
    return result;
  }

  void subscript(Expression& subject) {
    const auto bound = [&] { return sees({":", "]"}) ? constant_of(Value::none()) : expression(); };
    wrap(subject, Kind::item);
    append(subject, bound());
    if (accept(":")) {
      subject.kind = Kind::slice;
      append(subject, bound());
      append(subject, accept(":") ? bound() : constant_of(Value::none()));
    }
    expect("]");
  }

  template <typename Number>
  Number number() {
    const std::string& digits = peek().spelling;
    Number value = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc{})
      refuse_token();
    ++at_;
    return value;
  }

  Expression primary() {
    if (peek().kind == Token::Kind::name) return named(take(Token::Kind::name));
    if (peek().kind == Token::Kind::string) {
      std::string text;
      while (peek().kind == Token::Kind::string) text += take(Token::Kind::string);
      return constant_of(Value(std::move(text)));
    }
    if (peek().kind == Token::Kind::number) {
      const bool is_whole = peek().spelling.find('.') == std::string::npos;
      return constant_of(is_whole ? Value(number<std::int64_t>()) : Value::real(number<double>()));
    }
    Expression result{.kind = Kind::list};
    if (accept("[")) {
      each_until("]", [&] { append(result, expression()); });
    } else if (accept("{")) {
      result.kind = Kind::mapping;
      each_until("}", [&] {
        append(result, expression());
        expect(":");
        append(result, expression());
      });
    } else {
      expect("(");
      if (!sees({")"})) result = tuple();
      expect(")");
    }
    return result;
  }

  Expression named(const std::string& name) {
    if (name == "true" || name == "True") return constant_of(Value::boolean(true));
    if (name == "false" || name == "False") return constant_of(Value::boolean(false));
    if (name == "none" || name == "None") return constant_of(Value::none());
    Expression result{.kind = sees({"("}) ? Kind::function : Kind::variable, .name = name};
    if (accept("(")) arguments(result);
    return result;
  }

  std::vector<Token> tokens_;
  std::size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace

Block parse_template(std::string_view source) { return Parser(source).block({}); }

}  // namespace halftune::jinja
