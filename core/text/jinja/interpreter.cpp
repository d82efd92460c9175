#include <algorithm>
#include <array>
#include <map>

#include "text/jinja/builtins.h"
#include "text/jinja/program.h"

namespace halftune::jinja {
namespace {

// Work is counted in bytes that are made or looked at.
constexpr std::size_t work_for_any_input = std::size_t{128} << 20U;
constexpr std::size_t work_per_input_byte = 128;
constexpr std::size_t work_per_step = 64;
constexpr std::size_t most_work = std::size_t{2} << 30U;
constexpr int deepest_run = 300;
constexpr std::array walking_calls = {"first",  "last",   "reverse",    "join",       "map",
                                      "select", "reject", "selectattr", "rejectattr", "sort",
                                      "unique", "min",    "max"};

class Interpreter {
 public:
  explicit Interpreter(const Entries& variables) : scopes_(1) {
    for (const auto& [name, value] : variables) {
      scopes_[0][name] = value;
      work_left_ = std::min(most_work, work_left_ + value.weight() * work_per_input_byte);
    }
  }

  std::string output_of(const Block& block) {
    std::string output;
    if (run(block, output) != Flow::onward) throw InputError("has \"break\" or \"continue\" outside a loop");
    return output;
  }

  int line() const { return line_; }

 private:
  enum class Flow { onward, leave_loop, next_item };
  using Scope = std::map<std::string_view, Value>;

  void spend(std::size_t work) {
    if (work > work_left_) throw InputError("takes too long");
    work_left_ -= work;
  }

  // A search may compare much of one value with each place in the other.
  void spend_on_search(std::size_t whole, std::size_t part) { spend(whole + part + whole * (part / 64)); }

  Value made(Value value) {
    spend(value.weight());
    return value;
  }

  void descend() {
    spend(work_per_step);
    if (++depth_ > deepest_run) throw InputError("calls itself too deeply");
  }

  Value variable(std::string_view name) {
    spend(name.size());
    for (std::size_t scope = scopes_.size(); scope-- > 0;) {
      if (scope > 0 && scope < macro_scope_) continue;
      if (const auto found = scopes_[scope].find(name); found != scopes_[scope].end()) return found->second;
    }
    return {};
  }

  void assign(const std::vector<std::string>& names, const Value& value) {
    if (names.size() > 1 && value.list().size() != names.size())
      throw InputError("unpacks a list of another length");
    for (std::size_t at = 0; at < names.size(); ++at) {
      spend(work_per_step + names[at].size());
      scopes_.back()[names[at]] = names.size() == 1 ? value : value.list()[at];
    }
  }

  Flow run(const Block& block, std::string& output) {
    descend();
    Flow flow = Flow::onward;
    for (auto statement = block.begin(); statement != block.end() && flow == Flow::onward; ++statement) {
      spend(work_per_step + statement->name.size());
      line_ = statement->line;
      flow = run(*statement, output);
    }
    --depth_;
    return flow;
  }

  Flow run_in_scope(const Block& block, std::string& output) {
    scopes_.emplace_back();
    const Flow flow = run(block, output);
    scopes_.pop_back();
    return flow;
  }

  Flow run(const Statement& statement, std::string& output) {
    switch (statement.kind) {
      case Statement::Kind::output:
        require_light((output += made(result_of(statement)).printed()).size());
        break;
      case Statement::Kind::branch: {
        const auto chosen = std::ranges::find_if(statement.expressions, [&](const Expression& condition) {
          return evaluate(condition).is_true();
        });
        return run(statement.blocks[chosen - statement.expressions.begin()], output);
      }
      case Statement::Kind::loop:
        return run_loop(statement, output);
      case Statement::Kind::assignment:
        run_assignment(statement);
        break;
      case Statement::Kind::macro:
        scopes_.back()[statement.name] = Value::macro(statement);
        break;
      case Statement::Kind::scope:
        return run_in_scope(statement.blocks[0], output);
      case Statement::Kind::leave_loop:
        return Flow::leave_loop;
      case Statement::Kind::next_item:
        return Flow::next_item;
    }
    return Flow::onward;
  }

  Value result_of(const Statement& statement) {
    if (statement.blocks.empty()) return evaluate(statement.expressions[0]);
    scopes_.emplace_back();
    Value value(output_of(statement.blocks[0]));
    scopes_.back()[captured_name] = value;
    if (!statement.expressions.empty()) value = evaluate(statement.expressions[0]);
    scopes_.pop_back();
    return value;
  }

  void run_assignment(const Statement& statement) {
    const Value value = result_of(statement);
    if (statement.name.empty()) return assign(statement.names, value);
    spend(statement.names[0].size());
    variable(statement.name).set_member(statement.names[0], value);
  }

  static Value loop_state(const List& items, std::int64_t at) {
    const std::int64_t count = std::ssize(items);
    return Value(Entries{{"index0", Value(at)},
                         {"index", Value(at + 1)},
                         {"first", Value::boolean(at == 0)},
                         {"last", Value::boolean(at + 1 == count)},
                         {"length", Value(count)},
                         {"revindex", Value(count - at)},
                         {"revindex0", Value(count - at - 1)},
                         {"previtem", at > 0 ? items[at - 1] : Value()},
                         {"nextitem", at + 1 < count ? items[at + 1] : Value()}});
  }

  Flow run_loop(const Statement& loop, std::string& output) {
    List items = evaluate(loop.expressions[0]).items();
    spend(items.size() * 8 * work_per_step);
    scopes_.emplace_back();
    if (loop.expressions.size() > 1) {
      std::erase_if(items, [&](const Value& item) {
        assign(loop.names, item);
        return !evaluate(loop.expressions[1]).is_true();
      });
    }
    for (std::int64_t at = 0; at < std::ssize(items); ++at) {
      // What one round sets, the next does not see.
      scopes_.back() = {{"loop", loop_state(items, at)}};
      assign(loop.names, items[at]);
      if (run(loop.blocks[0], output) == Flow::leave_loop) break;
    }
    scopes_.pop_back();
    return items.empty() ? run_in_scope(loop.blocks[1], output) : Flow::onward;
  }

  Value run_macro(const Statement& macro, const Call& call) {
    if (call.arguments.size() + call.named.size() > macro.names.size()) {
      throw InputError("gives a macro too many arguments");
    }
    const std::size_t callers = std::exchange(macro_scope_, scopes_.size());
    scopes_.emplace_back();
    for (std::size_t place = 0; place < macro.names.size(); ++place) {
      spend((work_per_step + macro.names[place].size()) * (1 + call.named.size()));
      Value given = call.argument(place, macro.names[place]);
      if (given.is(Value::Kind::undefined) && place >= call.arguments.size())
        given = evaluate(macro.expressions[place]);
      scopes_.back()[macro.names[place]] = given;
    }
    Value result(output_of(macro.blocks[0]));
    scopes_.pop_back();
    macro_scope_ = callers;
    return result;
  }

  Value evaluate(const Expression& expression) {
    descend();
    spend(expression.name.size());
    Value value = value_of(expression);
    --depth_;
    return value;
  }

  Value value_of(const Expression& expression) {
    using Node = Expression::Kind;
    const auto operand = [&](std::size_t place) { return evaluate(expression.operands[place]); };
    switch (expression.kind) {
      case Node::constant:
        return expression.constant;
      case Node::variable:
        return variable(expression.name);
      case Node::member:
        return operand(0).member(expression.name);
      case Node::negation:
        return Value::boolean(!operand(0).is_true());
      case Node::conjunction:
      case Node::alternative: {
        const Value first = operand(0);
        return first.is_true() == (expression.kind == Node::alternative) ? first : operand(1);
      }
      case Node::choice:
        return operand(operand(1).is_true() ? 0 : 2);
      default:
        return apply(expression.kind, call_of(expression));
    }
  }

  Call call_of(const Expression& expression) {
    Call call{.name = expression.name};
    const std::size_t unnamed = expression.operands.size() - expression.keywords.size();
    call.arguments.reserve(unnamed);
    for (std::size_t place = 0; place < expression.operands.size(); ++place) {
      Value value = evaluate(expression.operands[place]);
      if (place < unnamed) {
        call.arguments.push_back(std::move(value));
      } else if (expression.keywords[place - unnamed] == "**") {
        std::ranges::copy(made(value).entries(), std::back_inserter(call.named));
      } else {
        spend(expression.keywords[place - unnamed].size());
        call.named.emplace_back(expression.keywords[place - unnamed], std::move(value));
      }
    }
    return call;
  }

  // Walking through a text makes a value of each character.
  static std::size_t walking_work(const Value& value) {
    return value.weight() * (value.is(Value::Kind::text) ? empty_weight : 1);
  }

  void spend_on_call(const Call& call) {
    if (call.arguments.empty()) return;
    const Value& subject = call.arguments[0];
    // Templates ask this inside their loops.
    if (call.name == "length" && subject.is(Value::Kind::list)) return;
    std::size_t others = 0;
    for (std::size_t place = 1; place < call.arguments.size(); ++place)
      others += call.arguments[place].weight();
    for (const auto& entry : call.named) others += entry.second.weight();
    spend_on_search(subject.weight(), others);
    if (std::ranges::find(walking_calls, call.name) == walking_calls.end()) return;
    // A mapped filter may walk through each item, and join through its argument.
    const bool walks_items = call.name == "map" && call.arguments.size() > 1;
    spend(walks_items ? subject.weight() * empty_weight : walking_work(subject));
    if (call.name == "join") spend(walking_work(call.argument(1)));
  }

  Value apply(Expression::Kind kind, const Call& call) {
    using Node = Expression::Kind;
    const List& values = call.arguments;
    switch (kind) {
      case Node::list:
        return Value(values);
      case Node::mapping: {
        Entries entries;
        for (std::size_t at = 0; at < values.size(); at += 2)
          entries.emplace_back(made(values[at]).text(), values[at + 1]);
        return Value(std::move(entries));
      }
      case Node::item:
        spend(values[1].weight() + (values[0].is(Value::Kind::text) ? walking_work(values[0]) : 0));
        return item_of(values[0], values[1]);
      case Node::slice:
        spend(walking_work(values[0]));
        return slice_of(values[0], values[1], values[2], values[3]);
      case Node::operation:
        spend(values[0].weight() + values[1].weight());
        if (call.name == "in" && values[1].is(Value::Kind::text))
          spend_on_search(values[1].weight(), values[0].weight());
        return made(operate(call.name, values[0], values[1]));
      case Node::function: {
        const Value macro = variable(call.name);
        if (call.name == clock_name) return made(formatted_day(macro, call.argument(0).text()));
        return macro.is(Value::Kind::undefined) ? made(call_function(call))
                                                : run_macro(macro.definition(), call);
      }
      case Node::test:
        if (values.size() > 1) spend_on_search(values[1].weight(), values[0].weight());
        return Value::boolean(call_test(call));
      default:
        spend_on_call(call);
        return made(kind == Node::method ? call_method(call) : call_filter(call));
    }
  }

  std::vector<Scope> scopes_;
  std::size_t macro_scope_ = 0;  // A macro sees the scopes from its own on, and the outermost.
  std::size_t work_left_ = work_for_any_input;
  int depth_ = 0;
  int line_ = 0;
};

}  // namespace

std::string render_template(const Block& program, const Entries& variables) {
  Interpreter interpreter(variables);
  try {
    return interpreter.output_of(program);
  } catch (const Raised&) {
    throw;
  } catch (const InputError& error) {
    throw InputError(error.what(), " on line ", interpreter.line());
  }
}

}  // namespace halftune::jinja
