#pragma once

#include <QBoxLayout>
#include <QLayout>
#include <QPushButton>
#include <QScrollArea>

#include "ui/settings/setting_row.h"

namespace halftune {

// Every setting of the project's medium and task, in sections: a few in view, and the rest under Advanced.
class SettingsForm final : public QWidget {
 public:
  explicit SettingsForm(Studio& studio);

  void search(const QString& words);

  // Gives the keyboard to that key's editor, and brings it into view.
  void reveal(const QString& key);
  // Brings them into view and highlights them, until the next edit. The keyboard stays where it is.
  void mark(const QStringList& keys);
  bool shows_all_of(const QStringList& keys) const;

 private:
  struct Section {
    QWidget* card = nullptr;
    QLabel* title = nullptr;
    std::vector<SettingRow*> rows;
    bool advanced = false;
    bool of_regularization_images = false;

    bool offers(const SettingRow& row) const;
  };

  Section make_section(const QString& title, const std::vector<const char*>& keys, bool advanced,
                       std::optional<std::size_t> dataset = {});
  // In the order of the page.
  std::vector<const Section*> all_sections() const;
  std::vector<SettingRow*> rows_of(const QStringList& keys) const;
  void bring_into_view(SettingRow* row);
  void add_dataset_links(QBoxLayout* heading, std::size_t dataset);
  void name_datasets();
  void add_dataset(QWidget* button);
  void follow_document();
  void make_fixed_sections();
  void make_dataset_sections();
  void chain_focus();
  void show_matching();

  Studio& studio_;
  QStringList words_;
  std::vector<Section> sections_;
  std::vector<Section> dataset_sections_;
  std::vector<Section> dataset_options_;  // the rest of each dataset's keys, under Advanced
  std::optional<Medium> medium_;          // that the sections were made for
  QBoxLayout* datasets_;
  QBoxLayout* basic_sections_;
  QBoxLayout* advanced_datasets_;
  QBoxLayout* advanced_sections_;
  QPushButton* advanced_;
  QLabel* nothing_;
  QScrollArea* area_;
};

}  // namespace halftune
