#include <QAbstractItemModel>
#include <algorithm>

#include "run/check_totals.h"
#include "ui/common/layout.h"
#include "ui/common/text.h"
#include "ui/dataset/image_details.h"
#include "ui/dataset/image_list_model.h"
#include "ui/dataset/medium_pages.h"
#include "ui/dataset/tag_panel.h"

namespace halftune {
namespace {

class ImagePage final : public QWidget {
 public:
  explicit ImagePage(Studio& studio) : studio_(studio), images_(new ImageListModel(studio, this)) {
    auto* grid = new ImageGrid(*images_, studio.library);
    QBoxLayout* side =
        column({{new ImageDetails(studio, *images_, *grid), 3}, {new TagPanel(studio, *images_, *grid), 2}});
    body_ = new Placeholder(holder(row({{grid, 1}, with_width(holder(side), 330)}, small_gap)), "images",
                            way_forward_);
    kind_->addItems({"All images", "Without a caption", "With warnings", "Excluded", "Validation",
                     "Hard to learn", "Highest loss first"});
    QPushButton* next =
        primary_button("Next: settings", {}, [&studio] { Q_EMIT studio.page_wanted(Page::settings); });
    setLayout(page_layout("Dataset", summary_, {with_width(search_, 210), kind_, fill_, next},
                          {problem_, {body_, 1}}));
    setFocusProxy(body_);
    body_->lead_focus_to(grid);

    const auto filter = [this] {
      images_->filter(static_cast<ImageFilter>(kind_->currentIndex()), search_->text());
    };
    connect(search_, &QLineEdit::textChanged, this, filter);
    connect(kind_, &QComboBox::currentIndexChanged, this, filter);
    connect(&studio.document, &ProjectDocument::opened, this, &ImagePage::show_all);
    connect(&studio, &Studio::images_restored, this, [this, grid](const std::set<fs::path>& paths) {
      if (grid->select(paths)) return;
      show_all();
      grid->select(paths);
    });
    auto* refresher = new WhenVisible(this, [this] { refresh(); });
    connect(images_, &QAbstractItemModel::modelReset, refresher, &WhenVisible::request);
    connect(images_, &QAbstractItemModel::dataChanged, refresher, &WhenVisible::request);
  }

 private:
  void show_all() {
    search_->clear();
    kind_->setCurrentIndex(0);
  }

  void go_forward() {
    studio_.library.images().empty() ? Q_EMIT studio_.setting_wanted("dataset.0.path") : show_all();
  }

  // They come last in the list.
  void offer_regularization_filters(bool wanted) {
    constexpr int first = static_cast<int>(ImageFilter::subject);
    if (wanted && kind_->count() == first) kind_->addItems({"The subject", "Regularization images"});
    if (wanted || kind_->count() == first) return;
    if (kind_->currentIndex() >= first) kind_->setCurrentIndex(0);
    kind_->model()->removeRows(first, kind_->count() - first);
  }

  void refresh() {
    const ImageLibrary& library = studio_.library;
    const auto& all = library.images();
    const auto excluded =
        std::ranges::count_if(all, [this](const auto& one) { return images_->is_excluded(one); });
    const auto missing =
        std::ranges::count_if(all, [this](const auto& one) { return images_->needs_caption(one); });
    const auto regularizing = std::ranges::count_if(
        all, [this](const auto& one) { return one.damage.empty() && images_->is_regularization_image(one); });
    const auto damaged = std::ranges::count_if(all, [](const auto& one) { return !one.damage.empty(); });
    const auto& report = studio_.check.report();
    const std::int64_t to_generate =
        report ? image_totals(*report, studio_.document.settings()).to_generate : 0;
    QStringList parts{counted(std::ssize(all) - regularizing - damaged, "image")};
    if (regularizing > 0) parts << counted(regularizing, "regularization image");
    if (to_generate > 0) parts << counted(to_generate, "regularization image") + " to generate";
    if (damaged > 0) parts << readable_count(damaged) + " damaged";
    if (excluded > 0) parts << readable_count(excluded) + " excluded";
    if (missing > 0) parts << readable_count(missing) + " without a caption";
    const auto hard =
        std::ranges::count_if(all, [this](const auto& one) { return images_->is_hard_to_learn(one); });
    if (hard > 0) parts << readable_count(hard) + " hard to learn";
    summary_->set_text(library.listed() ? parts.join(" · ") : "");
    fill_->setEnabled(missing > 0);
    offer_regularization_filters(
        std::ranges::any_of(studio_.document.settings().datasets, &DatasetSettings::prior));
    show_unless_empty(problem_, all.empty() || !library.listed() ? "" : library.problem());
    way_forward_->setVisible(library.listed());
    way_forward_->setText(all.empty() ? "Choose another folder" : "Show all images");

    if (!library.listed()) return body_->show_message("Looking for images…", {});
    if (images_->rowCount() > 0) return body_->show_content();
    if (!all.empty() && images_->goes_by_loss() && !images_->has_losses()) {
      return body_->show_message(
          "No losses yet", "A run of this project reports them at each checkpoint, once it has seen enough.");
    }
    if (!all.empty() && to_generate > 0 &&
        kind_->currentIndex() == static_cast<int>(ImageFilter::regularization_images))
      return body_->show_message("No regularization images yet",
                                 "The model generates them when training starts.");
    if (!all.empty()) return body_->show_message("No image matches", {});
    const QString folder = readable_path(studio_.document.settings().datasets.front().path);
    body_->show_message("No images", library.problem().isEmpty()
                                         ? "Put JPEG, PNG or WebP files in " + folder + "."
                                         : library.problem());
  }

  Studio& studio_;
  ImageListModel* images_;
  Placeholder* body_;
  ElidedLabel* summary_ = new ElidedLabel("muted");
  QLabel* problem_ = paragraph({}, "error");
  QLineEdit* search_ = search_field("Search the images");
  QComboBox* kind_ = choice_field("Which images to show");
  QPushButton* fill_ =
      button("Fill missing captions…", "magic", [this] { open_fill_dialog(studio_, *images_, this); });
  QPushButton* way_forward_ = button({}, {}, [this] { go_forward(); });
};

}  // namespace

QWidget* make_image_page(Studio& studio) { return new ImagePage(studio); }

}  // namespace halftune
