#pragma once

#include "ui/common/widgets.h"
#include "ui/start/model_offers.h"
#include "ui/state/studio.h"

namespace halftune {

// In the Hugging Face cache, a model's folder is models--OWNER--NAME/snapshots/COMMIT.
QString model_name(const fs::path& model);

// This machine's GPU, the models of the recent projects, and those to download that fit.
class ModelList final : public QFrame {
 public:
  ModelList(Studio& studio, std::function<void(const ModelSettings&)> choose);

  void show_medium(Medium medium);
  // For when a download has ended.
  void look_again() { refresher_->request(); }

 private:
  struct Entry {
    ModelSettings model;
    const FamilySpec* family = nullptr;
    std::optional<ModelOffer> offer;  // unset: it is only recent
    bool at_hand = true;
  };
  struct Findings {
    Machine machine;
    std::vector<Entry> entries;
  };

  static Findings survey(const Studio& studio, const std::vector<fs::path>& projects);
  void show_entries();
  const Entry& entry_of(const QTreeWidgetItem* item) const;
  void take(const Entry& entry);
  void fill_menu(QMenu& menu);

  std::function<void(const ModelSettings&)> choose_;
  Medium medium_ = Medium::images;
  std::optional<Findings> findings_;
  QLabel* heading_ = label("Models", "heading");
  QLabel* machine_ = paragraph("Looking for a GPU…", "muted");
  QTreeWidget* table_ = table_view("Models", {"Model", "Needs", "Download"});
  WhenVisible* refresher_;
  Background reader_;
};

}  // namespace halftune
