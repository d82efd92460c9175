#pragma once

#include <optional>
#include <stop_token>

#include "data/batches.h"
#include "data/images/dataset.h"
#include "families/stored_model.h"

namespace halftune {

// The word that stands for an embedding.
struct NewWord {
  std::string token;
  std::int64_t vectors = 0;  // 0: there is none
};

// The model's ids, with the new word, in any letter case, as the ids of its vectors.
class CaptionTokenizer {
 public:
  // The model must outlive it.
  explicit CaptionTokenizer(const StoredImageModel& model, NewWord word = {})
      : model_(&model), word_(std::move(word)) {}

  TokenIds encode(std::string_view text) const;
  bool mentions_word(std::string_view text) const;
  const NewWord& word() const { return word_; }

 private:
  const StoredImageModel* model_;
  NewWord word_;
};

struct ExampleImage : DatasetImage {
  TokenIds tokens;
  std::size_t dataset = 0;
};

// Of the square whose area the dataset's buckets have.
inline std::int64_t training_side(const DatasetSettings& dataset, const TrainSettings& train,
                                  const StoredImageModel& model) {
  return dataset.resolution.value_or(train.resolution.value_or(model.summary.resolution));
}

// The images of all of a project's datasets, and the order in which they are trained on.
class Examples {
 public:
  Examples(const Settings& settings, const StoredImageModel& model, const CaptionTokenizer& tokenizer,
           const std::stop_token& stop);

  std::int64_t resolution() const { return resolution_; }
  const std::vector<ExampleImage>& images() const { return images_; }
  const std::vector<ExampleImage>& held_out() const { return held_out_; }
  const std::vector<ExampleImage>& priors() const { return priors_; }
  std::array<const std::vector<ExampleImage>*, 3> all() const { return {&images_, &held_out_, &priors_}; }
  // The datasets that have fewer regularization images than they are to generate.
  const std::vector<std::size_t>& unfilled_class_sets() const { return unfilled_class_sets_; }
  bool lacks_regularization_images() const { return !unfilled_class_sets_.empty(); }
  const std::vector<std::string>& warnings() const { return warnings_; }
  const BatchPlan& batches() const { return *batches_; }

  // Into images().
  std::size_t index_of(const Draw& draw) const { return image_of_example_[draw.example]; }

  // Into priors(): the regularization image that goes with a draw. All come once before any comes again.
  std::size_t prior_for(const Draw& draw) const {
    return prior_of_example_[prior_order_->step(draw.position + 1)[0][0].example];
  }

 private:
  void add_dataset(const Settings& settings, std::size_t index, const CaptionTokenizer& tokenizer,
                   const std::stop_token& stop);
  void hold_out(double share);

  std::int64_t resolution_;
  std::int64_t side_multiple_;
  std::vector<ExampleImage> images_;
  std::vector<ExampleImage> held_out_;
  std::vector<ExampleImage> priors_;
  std::vector<std::size_t> unfilled_class_sets_;
  std::vector<std::string> warnings_;
  std::vector<std::size_t> image_of_example_;  // repeats written out
  std::vector<std::size_t> prior_of_example_;
  std::optional<BatchPlan> batches_;
  std::optional<BatchPlan> prior_order_;
};

// Of contents, captions, masks, controls, references, buckets and repeats, but not of where the files lie.
std::string fingerprint(const std::vector<ExampleImage>& images);

}  // namespace halftune
