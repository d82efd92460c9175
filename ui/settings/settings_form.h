#pragma once

#include <QScrollArea>
#include <QTimer>
#include <deque>

#include "ui/common/widgets.h"
#include "ui/settings/sections.h"
#include "ui/settings/setting_row.h"

namespace halftune {

// Every setting of the project's medium and task: a list of sections, beside the cards of the chosen one or
// the rows that the search finds.
class SettingsForm final : public QWidget {
 public:
  SettingsForm(Studio& studio, QLineEdit* search);

  // Gives the keyboard to that key's editor, and brings it into view.
  void reveal(const QString& key);
  // Brings them into view and highlights them, until the next edit. The keyboard stays where it is.
  void mark(const QStringList& keys);

 private:
  struct Card {
    QString section;
    QWidget* frame = nullptr;
    QLabel* title = nullptr;
    std::vector<SettingRow*> rows;
    bool of_regularization_images = false;

    bool offers(const SettingRow& row) const;
  };
  struct Place {
    const Card* card = nullptr;
    SettingRow* row = nullptr;
  };

  Card make_card(const QString& section, const CardPlan& plan, QBoxLayout* group,
                 std::optional<std::size_t> dataset = {});
  void plan_fixed_cards();
  void plan_dataset_cards();
  void make_next_card();
  void finish_cards();
  void refresh();
  void add_dataset_links(QBoxLayout* heading, std::size_t dataset);
  void add_dataset(QWidget* button);
  void name_datasets();
  // These two are in the order of the page.
  std::vector<const Card*> all_cards() const;
  std::vector<Place> offered_rows() const;
  std::vector<Place> places_of(const QStringList& keys);
  void follow_document();
  void chain_focus();
  void showEvent(QShowEvent* /*event*/) override { finish_cards(); }
  void choose_section(const QString& section);
  void show_sections();
  void show_rows();
  void bring_into_view(const std::vector<Place>& places);

  Studio& studio_;
  QLineEdit* search_;
  QString section_ = essentials_section;  // it comes back when the search is cleared
  std::optional<Medium> medium_;          // that the cards were made for
  // Making all cards at once would hold the window up, so they are made one at a time until one is needed.
  std::deque<std::function<void()>> unmade_fixed_, unmade_datasets_;
  QTimer maker_;
  std::size_t dataset_count_ = 0;
  std::vector<Card> leading_;
  std::vector<Card> datasets_;
  std::vector<Card> trailing_;
  std::vector<Card> dataset_options_;
  std::vector<Card> further_;
  QBoxLayout* leading_group_ = column({});
  QBoxLayout* dataset_group_ = column({});
  QBoxLayout* trailing_group_ = column({});
  QBoxLayout* options_group_ = column({});
  QBoxLayout* further_group_ = column({});
  QTreeWidget* sections_ = table_view("Sections", {"Section", "Changed"});
  QLabel* nothing_ = label({}, "muted");
  QScrollArea* area_;
};

}  // namespace halftune
