#include "formats/pickled/pickle.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace halftune {
namespace {

// The names of Python's pickletools, in lower case.
enum class Opcode : unsigned char {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  pop = '0',
  pop_mark = '1',
  dup = '2',
  binbytes = 'B',
  short_binbytes = 'C',
  binfloat = 'G',
  binint = 'J',
  binint1 = 'K',
  binint2 = 'M',
  none = 'N',
  binpersid = 'Q',
  reduce = 'R',
  binstring = 'T',
  short_binstring = 'U',
  binunicode = 'X',
  empty_list = ']',
  append = 'a',
  build = 'b',
  global = 'c',
  appends = 'e',
  binget = 'h',
  long_binget = 'j',
  binput = 'q',
  long_binput = 'r',
  setitem = 's',
  tuple = 't',
  setitems = 'u',
  empty_dict = '}',
  proto = 0x80,
  newobj = 0x81,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  newtrue = 0x88,
  newfalse = 0x89,
  long1 = 0x8a,
  long4 = 0x8b,
  short_binunicode = 0x8c,
  binunicode8 = 0x8d,
  binbytes8 = 0x8e,
  empty_set = 0x8f,
  additems = 0x90,
  frozenset = 0x91,
  newobj_ex = 0x92,
  stack_global = 0x93,
  memoize = 0x94,
  frame = 0x95,
  bytearray8 = 0x96,
};

class PickleReader {
 public:
  explicit PickleReader(ByteReader& input) : input_(input) {}

  Pickle read() && {
    for (std::uint64_t count = 0; count < most_pickle_instructions; ++count) {
      const auto code = input_.number<Opcode>();
      if (code == Opcode::stop) {
        pickle_.root = pop();
        return std::move(pickle_);
      }
      if (!read_plain(code) && !read_container(code) && !read_object(code) && !read_bookkeeping(code)) {
        refuse(concat("has the unknown instruction ", static_cast<int>(code)));
      }
    }
    refuse_past_limit(input_.path(), most_pickle_instructions, "instructions in a pickle");
  }

 private:
  using Kind = PickleValue::Kind;
  static constexpr PickleId unset = UINT32_MAX;

  bool read_plain(Opcode code) {
    switch (code) {
      case Opcode::none:
        return make({Kind::none});
      case Opcode::newtrue:
      case Opcode::newfalse:
        return make({Kind::integer, code == Opcode::newtrue ? 1 : 0});
      case Opcode::binint1:
        return make({Kind::integer, input_.number<std::uint8_t>()});
      case Opcode::binint2:
        return make({Kind::integer, input_.number<std::uint16_t>()});
      case Opcode::binint:
        return make({Kind::integer, input_.number<std::int32_t>()});
      case Opcode::long1:
        return make_long(counted<std::uint8_t>());
      case Opcode::long4:
        return make_long(counted<std::uint32_t>());
      case Opcode::binfloat:
        return make({.text = input_.text(8)});
      case Opcode::short_binunicode:
      case Opcode::short_binstring:
        return make({.kind = Kind::text, .text = counted<std::uint8_t>()});
      case Opcode::binunicode:
      case Opcode::binstring:
        return make({.kind = Kind::text, .text = counted<std::uint32_t>()});
      case Opcode::binunicode8:
        return make({.kind = Kind::text, .text = counted<std::uint64_t>()});
      case Opcode::short_binbytes:
        return make({.text = counted<std::uint8_t>()});
      case Opcode::binbytes:
        return make({.text = counted<std::uint32_t>()});
      case Opcode::binbytes8:
      case Opcode::bytearray8:
        return make({.text = counted<std::uint64_t>()});
      default:
        return false;
    }
  }

  bool read_container(Opcode code) {
    switch (code) {
      case Opcode::empty_tuple:
      case Opcode::empty_list:
      case Opcode::empty_set:
        return make({Kind::sequence});
      case Opcode::empty_dict:
        return make({Kind::dict});
      case Opcode::tuple1:
      case Opcode::tuple2:
      case Opcode::tuple3:
        return make(
            {.kind = Kind::sequence,
             .items = pop(static_cast<std::size_t>(code) - static_cast<std::size_t>(Opcode::tuple1) + 1)});
      case Opcode::tuple:
      case Opcode::frozenset:
        return make({.kind = Kind::sequence, .items = pop_to_mark()});
      case Opcode::append:
        return fill(Kind::sequence, pop(1));
      case Opcode::appends:
      case Opcode::additems:
        return fill(Kind::sequence, pop_to_mark());
      case Opcode::setitem:
        return fill(Kind::dict, pop(2));
      case Opcode::setitems:
        return fill(Kind::dict, pop_to_mark());
      default:
        return false;
    }
  }

  bool read_object(Opcode code) {
    switch (code) {
      case Opcode::global:
        make({.kind = Kind::text, .text = line()});
        make({.kind = Kind::text, .text = line()});
        return make_from_two(Kind::global);
      case Opcode::stack_global:
        return make_from_two(Kind::global);
      case Opcode::newobj_ex:
        pop();  // keyword arguments
        return make_from_two(Kind::call);
      case Opcode::reduce:
      case Opcode::newobj:
        return make_from_two(Kind::call);
      case Opcode::build:
        return set_attributes(pop());
      case Opcode::binpersid:
        return make({.kind = Kind::persistent, .first = pop()});
      default:
        return false;
    }
  }

  bool read_bookkeeping(Opcode code) {
    switch (code) {
      case Opcode::proto:
      case Opcode::frame:
        input_.take(code == Opcode::proto ? 1 : 8);
        return true;
      case Opcode::mark:
        if (marks_.size() == deepest_pickle) {
          refuse_past_limit(input_.path(), deepest_pickle, "levels of nesting in a pickle");
        }
        marks_.push_back(stack_.size());
        return true;
      case Opcode::pop:
        pop();
        return true;
      case Opcode::pop_mark:
        pop_to_mark();
        return true;
      case Opcode::dup:
        return push(top());
      case Opcode::binput:
        return remember(input_.number<std::uint8_t>());
      case Opcode::long_binput:
        return remember(input_.number<std::uint32_t>());
      case Opcode::memoize:
        return remember(memo_.size());
      case Opcode::binget:
        return recall(input_.number<std::uint8_t>());
      case Opcode::long_binget:
        return recall(input_.number<std::uint32_t>());
      default:
        return false;
    }
  }

  [[noreturn]] void refuse(const std::string& fault) const {
    refuse_damaged(input_.path(), "its pickle " + fault);
  }

  template <typename Count>
  std::string_view counted() {
    return input_.text(input_.number<Count>());
  }

  std::string_view line() {
    constexpr std::size_t longest_name = 1024;
    const std::size_t end = as_text(input_.rest()).substr(0, longest_name).find('\n');
    if (end == std::string_view::npos) refuse("has a name with no end");
    return input_.text(end + 1).substr(0, end);
  }

  bool push(PickleId id) {
    if (stack_.size() == largest_pickle_stack) {
      refuse_past_limit(input_.path(), largest_pickle_stack, "values on a pickle's stack");
    }
    stack_.push_back(id);
    return true;
  }

  bool make(PickleValue value) {
    pickle_.values.push_back(std::move(value));
    return push(static_cast<PickleId>(pickle_.values.size() - 1));
  }

  // Two's complement, of any length. One beyond 64 bits keeps only its bytes.
  bool make_long(std::string_view digits) {
    if (digits.size() > sizeof(std::int64_t)) return make({.text = digits});
    std::int64_t value = !digits.empty() && static_cast<unsigned char>(digits.back()) >= 0x80 ? -1 : 0;
    std::ranges::copy(digits, reinterpret_cast<char*>(&value));
    return make({Kind::integer, value});
  }

  bool make_from_two(Kind kind) {
    const PickleId second = pop();
    return make({.kind = kind, .first = pop(), .second = second});
  }

  void require_values(std::size_t count) const {
    if (stack_.size() - (marks_.empty() ? 0 : marks_.back()) < count)
      refuse("takes a value that is not there");
  }

  PickleId top() const {
    require_values(1);
    return stack_.back();
  }

  PickleId pop() {
    const PickleId id = top();
    stack_.pop_back();
    return id;
  }

  std::vector<PickleId> pop(std::size_t count) {
    require_values(count);
    std::vector<PickleId> ids(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return ids;
  }

  std::vector<PickleId> pop_to_mark() {
    if (marks_.empty()) refuse("closes a group that it never opened");
    std::vector<PickleId> ids = pop(stack_.size() - marks_.back());
    marks_.pop_back();
    return ids;
  }

  bool fill(Kind kind, const std::vector<PickleId>& ids) {
    if (kind == Kind::dict && ids.size() % 2 != 0) refuse("has a key with no value");
    PickleValue& target = pickle_.values[top()];
    if (target.kind == kind || (kind == Kind::dict && target.kind == Kind::call)) {
      target.items.insert(target.items.end(), ids.begin(), ids.end());
    }
    return true;
  }

  // They are dropped, except that those of a ParameterDict stand for it. A1111's early embeddings have one.
  bool set_attributes(PickleId attributes) {
    const PickleValue& object = pickle_[top()];
    if (object.kind == Kind::call &&
        pickle_.name_in("torch.nn.modules.container", pickle_[object.first]) == "ParameterDict") {
      stack_.back() = attributes;
    }
    return true;
  }

  bool remember(std::size_t slot) {
    if (slot >= largest_pickle_memo) {
      refuse_past_limit(input_.path(), largest_pickle_memo, "values in a pickle's memo");
    }
    if (slot >= memo_.size()) memo_.resize(slot + 1, unset);
    memo_[slot] = top();
    return true;
  }

  bool recall(std::size_t slot) {
    if (slot >= memo_.size() || memo_[slot] == unset) refuse("recalls a value that it never stored");
    return push(memo_[slot]);
  }

  ByteReader& input_;
  Pickle pickle_;
  std::vector<PickleId> stack_;
  std::vector<std::size_t> marks_;
  std::vector<PickleId> memo_;
};

}  // namespace

const PickleValue& Pickle::item(const PickleValue& sequence, std::size_t index) const {
  static const PickleValue none{PickleValue::Kind::none};
  const bool there = sequence.kind == PickleValue::Kind::sequence && index < sequence.items.size();
  return there ? values[sequence.items[index]] : none;
}

std::string_view Pickle::name_in(std::string_view module, const PickleValue& global) const {
  const bool matches = global.kind == PickleValue::Kind::global && values[global.first].text == module;
  return matches ? values[global.second].text : std::string_view();
}

Pickle read_pickle(ByteReader& reader) { return PickleReader(reader).read(); }

}  // namespace halftune
