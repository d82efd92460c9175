#pragma once

#include <cmath>

#include "tasks/text/text_task.h"

namespace halftune {

// Teaches the model to write the examples' trained tokens, each of which weighs the same.
class NextTokenTask final : public TextTask {
 public:
  using TextTask::TextTask;

  std::optional<Validation> validate(const NamedTensors& values, Channel& channel) override {
    const Adapter trained = adapter().with_values(values);
    const double loss =
        mean_loss(job().examples.held_out_rows(), &trained, telling("measuring the loss", channel), channel)
            .loss;
    return Validation{loss, std::exp(loss)};
  }

 private:
  std::int64_t weight_of(const TextBatch& texts) const override { return texts.shape().targets; }

  Batch batch_of(const TextBatch& texts, const std::optional<TextShape>& padded, double dropout,
                 Channel& /*channel*/) override {
    return next_token_batch(job().model.stored.config, texts.problems(), padded, dropout);
  }

  BatchLoss batch_loss(const Batch& batch, const Pass& pass) const override {
    return next_token_loss(model(), batch, pass);
  }

  double untrained_loss(const std::vector<TextBatch>& batches, const Tell& tell, Channel& channel) override {
    return mean_loss(batches, nullptr, tell, channel).loss;
  }
};

}  // namespace halftune
