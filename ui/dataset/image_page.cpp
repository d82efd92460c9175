#include <QAbstractItemModel>
#include <algorithm>

#include "run/check_totals.h"
#include "ui/common/text.h"
#include "ui/dataset/caption_bar.h"
#include "ui/dataset/dataset_page.h"
#include "ui/dataset/image_details.h"
#include "ui/dataset/image_editor.h"
#include "ui/dataset/panel_splitter.h"
#include "ui/dataset/tag_panel.h"

namespace halftune {
namespace {

class ImagePage final : public DatasetPage {
 public:
  explicit ImagePage(Studio& studio)
      : DatasetPage(studio, "images",
                    {"All images", "Without a caption", "With warnings", "Duplicates", "Blurred", "Too small",
                     "Damaged", "Cropped or masked", "Excluded", "Validation", "Hard to learn",
                     "Highest loss first"}) {
    for (QWidget* view : std::initializer_list<QWidget*>{grid_, editor_}) views_->addWidget(view);
    views_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    auto* side =
        new PanelSplitter(studio.preferences, "image-side", Qt::Vertical, details_, tags_, {3000, 2000});
    auto* panels =
        new PanelSplitter(studio.preferences, "image-panels", Qt::Horizontal, views_, side, {7000, 3000});
    lay_out(panels, views_, "images", caption_, bar_);
    show_grid();
    connect(&studio.document, &ProjectDocument::opened, this, &ImagePage::show_grid);

    const auto select = [this](const std::set<fs::path>& paths) {
      if (grid_->select(paths)) return;
      show_all();
      grid_->select(paths);
    };
    connect(&studio, &Studio::images_restored, this, select);
    connect(&studio, &Studio::image_wanted, this, [select](const fs::path& path) { select({path}); });
    auto* refresher = new WhenVisible(this, [this] { refresh(); });
    connect(images_, &QAbstractItemModel::modelReset, refresher, &WhenVisible::request);
    connect(images_, &QAbstractItemModel::dataChanged, refresher, &WhenVisible::request);
  }

 private:
  void filter(int kind, const QString& words) override {
    images_->filter(static_cast<ImageFilter>(kind), words);
  }

  void showEvent(QShowEvent* /*event*/) override { images_->set_in_view(true); }
  void hideEvent(QHideEvent* /*event*/) override { images_->set_in_view(false); }

  void show_view(QWidget* view) {
    const bool had_focus = views_->isAncestorOf(focusWidget());
    views_->setCurrentWidget(view);
    pass_focus(views_, view);
    tags_->setVisible(view == grid_);
    details_->stand_beside(view == grid_ ? nullptr : editor_->canvas());
    if (had_focus) view->setFocus();
  }

  void show_grid() {
    show_view(grid_);
    grid_->scrollTo(grid_->currentIndex());
  }

  // The editor's keys act on the selection, which must then be the image in view.
  void open_large(ImageTool tool) {
    if (!grid_->currentIndex().isValid()) return;
    grid_->go_to(grid_->currentIndex().row());
    show_view(editor_);
    editor_->choose_tool(tool);
  }

  void ask_for_captions(bool of_selection) {
    open_caption_dialog(studio_, *images_, grid_->selected_rows(), of_selection, *bar_);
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
    caption_->setEnabled(!all.empty());
    offer_regularization_filters(
        std::ranges::any_of(studio_.document.settings().datasets, &DatasetSettings::prior));
    const QString problem = library.problem().isEmpty() ? library.image_edits.problem() : library.problem();
    show_unless_empty(problem_, all.empty() || !library.listed() ? "" : problem);
    if (!library.listed()) return show_message("Looking for images…", {});
    if (images_->rowCount() > 0) return body_->show_content();
    if (all.empty()) {
      const QString folder = readable_path(studio_.document.settings().datasets.front().path);
      return show_message(
          "No images",
          library.problem().isEmpty() ? "Put JPEG, PNG or WebP files in " + folder + "." : library.problem(),
          {"Choose another folder", [this] { Q_EMIT studio_.setting_wanted("dataset.0.path"); }});
    }
    const Choice all_again{"Show all images", [this] { show_all(); }};
    if (images_->goes_by_loss() && !images_->has_losses()) {
      return show_message("No losses yet",
                          "A run of this project reports them at each checkpoint, once it has seen enough.",
                          all_again);
    }
    if (to_generate > 0 && kind_->currentIndex() == static_cast<int>(ImageFilter::regularization_images))
      return show_message("No regularization images yet", "The model generates them when training starts.",
                          all_again);
    show_message("No image matches", images_->is_reviewing() ? "Still looking for duplicates and blur…" : "",
                 all_again);
  }

  ImageListModel* images_ = new ImageListModel(studio_, this);
  ImageGrid* grid_ = new ImageGrid(*images_, studio_.library,
                                   {.open_large = [this](ImageTool tool) { open_large(tool); },
                                    .caption_selected = [this] { ask_for_captions(true); }});
  ImageDetails* details_ = new ImageDetails(studio_, *images_, *grid_);
  ImageEditor* editor_ = new ImageEditor(
      studio_, *images_, *grid_, [this] { show_grid(); }, [this] { details_->go_to_caption(); });
  TagPanel* tags_ = new TagPanel(studio_, *images_, *grid_, [this](const QString& tag) { search_for(tag); });
  QStackedWidget* views_ = new QStackedWidget;
  CaptionBar* bar_ = new CaptionBar(studio_, *images_);
  QPushButton* caption_ = button("Caption…", "magic", [this] { ask_for_captions(false); });
};

}  // namespace

QWidget* make_image_page(Studio& studio) { return new ImagePage(studio); }

}  // namespace halftune
