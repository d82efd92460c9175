#include "tasks/caption/describer.h"

#include <ATen/ATen.h>

#include <list>
#include <set>

#include "base/error.h"
#include "nn/cpu/processor.h"
#include "nn/cpu/token_choice.h"
#include "nn/inference.h"
#include "parts/batch_decoder.h"
#include "parts/rope.h"
#include "tasks/caption/reply_caption.h"
#include "text/tokenizer.h"

namespace halftune {
namespace {

// A caption that is being written.
struct CaptionDraft {
  std::size_t index = 0;
  KeyValueCache cache;
  std::int64_t position = 0;  // of its latest token
  std::vector<TokenId> written;
};

// -1 for a row that is not finite.
std::vector<std::int64_t> likeliest_tokens(const at::Tensor& logits) {
  std::vector<std::int64_t> ids(logits.size(0));
  if (logits.is_cpu() && kernels_run()) {
    const auto width = static_cast<std::size_t>(logits.size(1));
    for (std::int64_t row = 0; std::int64_t& id : ids)
      id = choose_token({logits[row++].const_data_ptr<float>(), width}, {});
  } else {
    at::from_blob(ids.data(), logits.size(0), at::kLong)
        .copy_(at::where(logits.isfinite().all(1), logits.argmax(1), -1));
  }
  return ids;
}

TokenId chat_token(const Tokenizer& tokenizer, const std::string& text, const fs::path& folder) {
  if (const auto id = tokenizer.added_token(text)) return *id;
  throw InputError(folder.string(), ": its tokenizer lacks ", text, ". Use the model's own tokenizer files.");
}

// Each step reads the next token of every draft, and all of any new image's prompt. So the weights are read
// once for many captions, and none waits for a longer one.
class Describer final : public Captioner {
 public:
  Describer(const StoredLanguageModel& stored, const Weights& body, const Weights& head,
            std::unique_ptr<ImageReader> reader, const ImageChat& chat, const CaptionerOptions& options)
      : options_(options),
        config_(stored.config),
        chat_(chat),
        tokenizer_(stored.folder),
        image_id_(chat_token(tokenizer_, chat.image_token, stored.folder)),
        stop_ids_(stored.stop_ids.begin(), stored.stop_ids.end()),
        reader_(std::move(reader)),
        decoder_(body, head, config_) {
    warnings = stored.warnings;
    stop_ids_.insert(chat_token(tokenizer_, chat.end_of_turn, stored.folder));
    if (tokenizer_.size() > config_.vocabulary) {
      throw InputError(stored.folder.string(), ": its tokenizer has ", tokenizer_.size(), " tokens, and its ",
                       "model only ", config_.vocabulary, ". Use the model's own tokenizer files.");
    }
    // Model cards put it before their examples.
    const std::string given(trim(replace_all(options.instruction, chat.image_token, "")));
    const std::string instruction = given.empty() ? usual_caption_instruction : given;
    before_ = tokenizer_.encode(replace_all(chat.opening, "{bos}", tokenizer_.beginning().text)).ids;
    after_ = tokenizer_.encode(chat.joint + instruction + chat.closing).ids;
    constexpr std::int64_t longest_instruction = 2000;
    if (std::ssize(after_) > longest_instruction) {
      throw InputError("The instruction has ", after_.size(), " tokens, and may have ", longest_instruction,
                       ". Shorten it.");
    }
    room_ = drafts_that_fit(body.options().dtype().itemsize());
  }

  Image load(const ImageToCaption& image) const override {
    return load_stretched(image, [this](Size size) { return reader_->fitted(size); });
  }

  std::int64_t room() const override { return room_; }
  std::int64_t in_hand() const override { return std::ssize(drafts_); }

  std::vector<CaptionedImage> advance(const std::optional<LoadedImage>& arrival) override {
    const Inference inference;
    DecodingBatch batch;
    std::vector<std::int64_t> positions;
    for (CaptionDraft& draft : drafts_) {
      batch.ids.push_back(draft.written.back());
      batch.texts.push_back({&draft.cache, 1});
      positions.push_back(++draft.position);
    }
    if (!drafts_.empty()) batch.angles = angles_.index_select(0, at::tensor(positions));
    if (arrival) add_prompt(*arrival, batch);
    return take_tokens(decoder_.next_logits(batch).slice(1, 0, tokenizer_.size()));
  }

 private:
  std::int64_t drafts_that_fit(std::size_t value_bytes) const {
    constexpr std::int64_t most_drafts = 16;
    constexpr std::int64_t cache_bytes = std::int64_t{512} << 20;
    constexpr std::int64_t usual_image_tokens = 256;
    const AttentionConfig& attention = config_.first_attention();
    const std::int64_t values = 2 * std::ssize(config_.blocks) * attention.key_heads * attention.head_width *
                                (usual_image_tokens + std::ssize(after_) + options_.max_tokens);
    return std::clamp<std::int64_t>(cache_bytes / values / static_cast<std::int64_t>(value_bytes), 1,
                                    most_drafts);
  }

  // [tokens, 1, pairs]: for each pair of a head, the position by which it turns.
  at::Tensor prompt_positions(const ImageTokens& image) const {
    const std::int64_t first = std::ssize(before_);
    const std::int64_t count = image.rows * image.columns;
    const std::int64_t pairs = angles_.size(2);
    at::Tensor positions =
        at::arange(first + count + std::ssize(after_)).view({-1, 1, 1}).repeat({1, 1, pairs});
    if (chat_.row_pairs + chat_.column_pairs == 0) return positions;
    const at::Tensor own = positions.narrow(0, first, count).view({image.rows, image.columns, pairs});
    own.fill_(first);
    own.slice(2, 1, 3 * chat_.row_pairs, 3).add_(at::arange(image.rows).view({-1, 1, 1}));
    own.slice(2, 2, 3 * chat_.column_pairs, 3).add_(at::arange(image.columns).view({1, -1, 1}));
    positions.slice(0, first + count).sub_(count - std::max(image.rows, image.columns));
    return positions;
  }

  void add_prompt(const LoadedImage& arrival, DecodingBatch& batch) {
    const ImageTokens image = reader_->read(captioner_pixels(arrival.image));
    const std::int64_t count = image.rows * image.columns;
    const std::int64_t length = std::ssize(before_) + count + std::ssize(after_);
    const std::int64_t longest = length + options_.max_tokens;
    if (!angles_.defined() || angles_.size(0) < longest) angles_ = rope_angles(config_, {longest});
    const at::Tensor positions = prompt_positions(image);
    const at::Tensor angles = angles_.gather(0, positions);
    batch.angles = batch.angles.defined() ? at::cat({batch.angles, angles}) : angles;

    batch.ids.insert(batch.ids.end(), before_.begin(), before_.end());
    batch.edit_input = [image, count, first = std::ssize(batch.ids)](std::size_t block,
                                                                     const at::Tensor& sum) {
      if (block == 0) sum.narrow(0, first, count).copy_(image.embeddings);
      if (block > 0 && block <= image.deepstack.size())
        sum.narrow(0, first, count).add_(image.deepstack[block - 1]);
    };
    batch.ids.insert(batch.ids.end(), count, image_id_);
    batch.ids.insert(batch.ids.end(), after_.begin(), after_.end());

    CaptionDraft& draft = drafts_.emplace_back();
    draft.index = arrival.index;
    draft.cache.capacity = longest;
    draft.position = positions[-1][0][0].item<std::int64_t>();
    batch.texts.push_back({&draft.cache, length});
  }

  std::vector<CaptionedImage> take_tokens(const at::Tensor& logits) {
    const std::vector<std::int64_t> ids = likeliest_tokens(logits);
    std::vector<CaptionedImage> finished;
    auto draft = drafts_.begin();
    for (std::int64_t row = 0; row < std::ssize(ids); ++row) {
      if (ids[row] < 0) refuse_overflowing_captioner();
      if (options_.watch) options_.watch(draft->index, logits[row]);
      const bool has_ended = stop_ids_.contains(ids[row]);
      if (!has_ended) draft->written.push_back(static_cast<TokenId>(ids[row]));
      if (!has_ended && std::ssize(draft->written) < options_.max_tokens) {
        ++draft;
        continue;
      }
      finished.push_back({draft->index, caption_of_reply(tokenizer_.decode(draft->written), !has_ended)});
      draft = drafts_.erase(draft);
    }
    return finished;
  }

  CaptionerOptions options_;
  LanguageConfig config_;
  ImageChat chat_;
  Tokenizer tokenizer_;
  std::int64_t image_id_;
  std::set<std::int64_t> stop_ids_;
  std::unique_ptr<ImageReader> reader_;
  BatchDecoder decoder_;
  std::vector<TokenId> before_, after_;  // the prompt's ids around the image's
  std::int64_t room_ = 1;
  at::Tensor angles_;  // of each position
  std::list<CaptionDraft> drafts_;
};

}  // namespace

std::unique_ptr<Captioner> make_describer(const StoredLanguageModel& stored, const Weights& body,
                                          const Weights& head, std::unique_ptr<ImageReader> reader,
                                          const ImageChat& chat, const CaptionerOptions& options) {
  return std::make_unique<Describer>(stored, body, head, std::move(reader), chat, options);
}

at::Tensor joined_patches(const at::Tensor& patches, std::int64_t columns, std::int64_t side) {
  const std::int64_t width = patches.size(2);
  return patches.view({-1, side, columns / side, side * width})
      .transpose(1, 2)
      .reshape({-1, side * side * width});
}

}  // namespace halftune
