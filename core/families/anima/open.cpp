#include <ranges>

#include "families/anima/conditioner.h"
#include "families/anima/model.h"
#include "families/flow/stored.h"
#include "text/prompt_tokenizers.h"

namespace halftune::anima {
namespace {

// A prompt is read with T5's vocabulary too.
class TwiceRead final : public flow::Stored {
 public:
  explicit TwiceRead(const OpenRequest& request)
      : Stored(request, make_model),
        t5_(prompt_tokenizer(PromptVocabulary::t5, folder_.empty() ? folder_ : folder_ / "t5_tokenizer")) {
    require_vocabulary(t5_, transformer_.config.vocabulary, transformer_.origin);
  }

  TokenIds tokenize(std::string_view text) const override {
    TokenIds ids = Stored::tokenize(text);
    const Encoding second = t5_.encode(text);
    // The last row is for the end token.
    for (const TokenId id : second.ids | std::views::take(context_rows - 1)) ids.push_back(as_t5_id(id));
    return ids;
  }

  bool is_cut(std::string_view text) const override {
    return Stored::is_cut(text) || std::ssize(t5_.encode(text).ids) >= context_rows;
  }

 private:
  Tokenizer t5_;
};

}  // namespace

OpenModel open(const OpenRequest& request) { return std::make_unique<TwiceRead>(request); }

}  // namespace halftune::anima
