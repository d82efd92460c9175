#pragma once

#include "project/settings.h"
#include "run/engine.h"
#include "ui/common/widgets.h"

namespace halftune {

// What a flow model needs beside its transformer: its variant, text encoder, VAE and training adapter.
class ModelPartsInput final : public QWidget {
 public:
  // It is called with the model that is shown, after the user's change to it.
  explicit ModelPartsInput(std::function<void(const ModelSettings&)> changed);

  void show_model(const ModelSettings& model, const ModelSummary& summary);
  // So that one that has failed is not tried again with every later change.
  void drop_downloads();

  // What is still to be done, a line each. Empty once a project can be made.
  const QStringList& problems() const { return problems_; }

 private:
  struct FileField {
    QWidget* whole = nullptr;
    ElidedLabel* name = nullptr;
    QPushButton* download = nullptr;
    fs::path ModelSettings::* key = nullptr;
    fs::path usual;  // its hub id
  };

  void make_field(FileField& field, const QString& title, fs::path ModelSettings::* key);
  void choose(const FileField& field, const fs::path& path);
  void show_variant(const ModelSummary& summary);
  void show_companion(FileField& field, const ModelSummary& summary, const std::string& name);
  void show_training_adapter(const ModelSummary& summary);

  std::function<void(const ModelSettings&)> changed_;
  ModelSettings model_;
  QStringList problems_;
  QComboBox* variant_ = choice_field("Base or distilled");
  QWidget* variant_part_;
  FileField text_encoder_;
  FileField vae_;
  FileField training_adapter_;
};

}  // namespace halftune
