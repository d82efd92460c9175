#pragma once

#include "formats/embedding_file.h"
#include "tasks/images/image_job.h"

namespace halftune {

// Textual inversion: the vectors of one new word, in each text encoder.
class EmbeddingJob final : public ImageJob {
 public:
  explicit EmbeddingJob(const Settings& project_settings, const std::stop_token& stop = {});

  Adapter first_adapter(at::Device device) const override;
  ExportRecipe recipe(const RunPlan& plan, const Adapter& adapter) const override;
  void require_changed(const Adapter& adapter) const override;

 private:
  EmbeddingJob(const Settings& project_settings, const NewWord& word, const std::stop_token& stop);

  std::vector<std::string> method_warnings() const override;
};

// Puts its vectors into the adapter.
void add_embedding(Adapter& adapter, const StoredEmbedding& embedding);

}  // namespace halftune
