#include <algorithm>
#include <utility>

#include "base/bounded_json.h"
#include "base/error.h"
#include "text/tokenizer_file.h"

namespace halftune {
namespace {

// Builds the tree of everything but the two long lists, whose tree would take most of the time of loading.
class TokenizerJsonReader final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit TokenizerJsonReader(TokenizerDescription& description) : description_(description) {}

  bool null() override { return scalar(nullptr); }
  bool boolean(bool value) override { return scalar(value); }
  bool number_integer(std::int64_t value) override { return scalar(value); }
  bool number_float(double value, const std::string& /*text*/) override { return scalar(value); }
  bool binary(binary_t& /*bytes*/) override { return false; }

  bool number_unsigned(std::uint64_t value) override {
    if (place_ != Place::vocabulary) return scalar(value);
    description_.lists.add_token(key_, value);
    return true;
  }

  bool string(std::string& text) override {
    if (place_ == Place::pair) {
      halves_.push_back(text);
    } else if (place_ == Place::merges) {
      add_spaced_merge(text);
    } else {
      scalar(text);
    }
    return true;
  }

  bool key(std::string& text) override {
    key_ = text;
    return true;
  }

  bool start_object(std::size_t /*size*/) override {
    return open(nlohmann::json::object(), opens_in_model("vocab") ? Place::vocabulary : Place::tree);
  }

  bool start_array(std::size_t /*size*/) override {
    if (place_ != Place::merges) {
      return open(nlohmann::json::array(), opens_in_model("merges") ? Place::merges : Place::tree);
    }
    place_ = Place::pair;
    halves_.clear();
    return true;
  }

  bool end_object() override { return close(); }

  bool end_array() override {
    if (place_ != Place::pair) return close();
    if (halves_.size() != 2) refuse_entry();
    description_.lists.add_merge(halves_[0], halves_[1]);
    place_ = Place::merges;
    return true;
  }

  bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                   const nlohmann::json::exception& /*error*/) override {
    return false;
  }

 private:
  enum class Place { tree, vocabulary, merges, pair };

  [[noreturn]] void refuse_entry() const {
    if (place_ == Place::vocabulary) throw InputError("its token \"", key_, "\" has no valid id");
    throw InputError("its merge ", description_.lists.merges.size() + 1, " is not a pair of tokens");
  }

  // Older files join the two with a space.
  void add_spaced_merge(std::string_view both) {
    if (both.starts_with("#version")) return;
    if (std::ranges::count(both, ' ') != 1) refuse_entry();
    description_.lists.add_merge(both.substr(0, both.find(' ')), both.substr(both.find(' ') + 1));
  }

  bool opens_in_model(std::string_view name) const {
    return open_.size() == 2 && key_ == name && section_ == "model";
  }

  nlohmann::json& insert(nlohmann::json value) {
    if (place_ != Place::tree) refuse_entry();
    if (open_.empty()) return description_.parts = std::move(value);
    nlohmann::json& parent = *open_.back();
    return parent.is_array() ? parent.emplace_back(std::move(value)) : (parent[key_] = std::move(value));
  }

  bool scalar(nlohmann::json value) {
    insert(std::move(value));
    return true;
  }

  bool open(nlohmann::json empty, Place place) {
    if (open_.size() == deepest_json) {
      throw InputError("is nested too deeply: the limit is ", deepest_json, " levels");
    }
    if (open_.size() == 1) section_ = key_;
    open_.push_back(&insert(std::move(empty)));
    place_ = place;
    return true;
  }

  bool close() {
    open_.pop_back();
    place_ = Place::tree;
    return true;
  }

  TokenizerDescription& description_;
  std::vector<nlohmann::json*> open_;
  Place place_ = Place::tree;
  std::string key_, section_;
  std::vector<std::string> halves_;
};

}  // namespace

TokenizerDescription parse_tokenizer_json(std::string_view text) {
  TokenizerDescription description;
  TokenizerJsonReader reader(description);
  if (!nlohmann::json::sax_parse(text, &reader) || !description.parts.is_object()) {
    throw InputError("is not valid JSON");
  }
  return description;
}

}  // namespace halftune
