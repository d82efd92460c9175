#include "ui/dataset/image_list_model.h"

#include <algorithm>
#include <functional>

#include "data/images/captions.h"
#include "data/images/geometry.h"
#include "project/project.h"
#include "run/check_totals.h"
#include "ui/common/text.h"

namespace halftune {

ImageListModel::ImageListModel(Studio& studio, QObject* parent)
    : QAbstractListModel(parent), studio_(studio), review_(studio, [this] { follow_findings(); }) {
  connect(&studio.library, &ImageLibrary::relisted, this, [this] {
    find_copies();
    choose_shown();
  });
  // The library reports many times a second while it reads a large folder.
  findings_delay_.setSingleShot(true);
  findings_delay_.setInterval(200);
  connect(&findings_delay_, &QTimer::timeout, this, &ImageListModel::follow_findings);
  connect(&studio.library, &ImageLibrary::measured, this, [this] {
    if (studio_.library.verified()) return follow_findings();
    if (!findings_delay_.isActive()) findings_delay_.start();
  });
  connect(&studio.library.image_edits, &LibraryEdits::changed, this, [this] {
    find_copies();
    announce_change();
  });
  connect(&studio.run, &RunSession::replaced, this, [this] { losses_.forget(); });
  connect(&studio.run, &RunSession::log_changed, this, &ImageListModel::follow_losses);
  connect(&studio.library, &ImageLibrary::captions_changed, this, &ImageListModel::announce_change);
  connect(&studio.document, &ProjectDocument::changed, this, &ImageListModel::follow_settings);
  connect(&studio.check, &ProjectCheck::changed, this, [this] {
    if (!studio_.check.under_way()) follow_settings();
  });
}

int ImageListModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(shown_.size());
}

QVariant ImageListModel::data(const QModelIndex& index, int role) const {
  if (role != Qt::DisplayRole && role != Qt::ToolTipRole) return {};
  const LibraryImage& one = image(index.row());
  if (role == Qt::DisplayRole) return to_qt(one.name);
  const ImageNotes noted = notes(one);
  QStringList lines = QStringList{to_qt(one.name), to_qt(one.written_caption())} + noted.warning_texts();
  if (noted.loss) lines << loss_explanation(*noted.loss);
  return plain_tooltip(lines.join('\n'));
}

// The settings may be a moment ahead of the library.
const DatasetSettings& ImageListModel::dataset_of(const LibraryImage& image) const {
  static const DatasetSettings removed;
  const auto& datasets = studio_.document.settings().datasets;
  return image.dataset < datasets.size() ? datasets[image.dataset] : removed;
}

std::string ImageListModel::training_caption(const LibraryImage& image) const {
  const Settings& settings = studio_.document.settings();
  const std::string& trigger = dataset_of(image).trigger;
  const std::string word = settings.task == TaskKind::embedding ? embedding_token(settings) : "";
  const bool has_word = with_trigger(trigger, word) == trigger;
  return image.training_caption(has_word ? trigger : concat(word, " ", trigger));
}

// The library counts with CLIP's tokenizer.
std::optional<std::int64_t> ImageListModel::tokens(const LibraryImage& image) const {
  if (const FamilySpec* family = studio_.document.kind().family; family != nullptr && family->flow)
    return std::nullopt;
  return static_cast<std::int64_t>(studio_.library.count_tokens(training_caption(image)));
}

// What a caption leaves unsaid is learned as part of the trigger. A ControlNet learns no subject.
QString ImageListModel::caption_advice() const {
  if (has_references(studio_.document.settings()))
    return "Give the instruction that turns the reference into it.";
  return studio_.document.settings().task == TaskKind::controlnet
             ? "Describe the whole image."
             : "Describe what may vary, such as pose and setting, and not what is to be learned.";
}

QString ImageListModel::use_text(const LibraryImage& image) const {
  if (!image.damage.empty()) return "Does not train: it is damaged";
  if (is_excluded(image)) return "Does not train: it is excluded";
  if (!image.problem.empty()) return "Its caption cannot be read";
  if (control_of(image) == ControlKind::file && image.control.empty())
    return "Does not train: it has no control";
  if (control_of(image) == ControlKind::reference && image.control.empty())
    return "Does not train: it has no reference";
  const QString use = held_out_.contains(image.path.native()) ? "Validates on" : "Trains on";
  const std::string caption = training_caption(image);
  return use + (caption.empty() ? " an empty prompt" : ": " + to_qt(caption));
}

bool ImageListModel::is_excluded(const LibraryImage& image) const {
  return excluded_.contains({image.dataset, image.name});
}

bool ImageListModel::is_hard_to_learn(const LibraryImage& image) const {
  return !losses_.empty() && losses_.find(image.path).value_or(SourceLoss()).stands_out;
}

bool ImageListModel::needs_caption(const LibraryImage& image) const {
  return image.written_caption().empty() && image.problem.empty() && image.damage.empty() &&
         !is_excluded(image) && (!is_regularization_image(image) || training_caption(image).empty());
}

ControlKind ImageListModel::control_of(const LibraryImage& image) const {
  if (studio_.document.settings().task != TaskKind::controlnet)
    return dataset_of(image).references.empty() ? ControlKind::none : ControlKind::reference;
  return dataset_of(image).controls.empty() && image.control.empty() ? ControlKind::edges : ControlKind::file;
}

void ImageListModel::filter(ImageFilter kind, const QString& words) {
  kind_ = kind;
  words_ = words.split(' ', Qt::SkipEmptyParts);
  choose_shown();
}

bool ImageListModel::passes(const LibraryImage& image) const {
  if (kind_ == ImageFilter::uncaptioned && !needs_caption(image)) return false;
  if (kind_ == ImageFilter::excluded && !is_excluded(image)) return false;
  if (kind_ == ImageFilter::with_warnings && notes(image).warnings.empty()) return false;
  if (kind_ == ImageFilter::edited && edit_of(image).changes_nothing()) return false;
  for (const auto& [kind, flaw] : {std::pair(ImageFilter::duplicates, Flaw::duplicate),
                                   {ImageFilter::blurred, Flaw::blurred},
                                   {ImageFilter::too_small, Flaw::too_small},
                                   {ImageFilter::damaged, Flaw::damaged}}) {
    if (kind_ == kind && std::ranges::count(notes(image).warnings, flaw, &ImageWarning::flaw) == 0)
      return false;
  }
  if (kind_ == ImageFilter::held_out && !held_out_.contains(image.path.native())) return false;
  if (kind_ == ImageFilter::by_loss && losses_.empty()) return false;
  if (kind_ == ImageFilter::hard_to_learn && !is_hard_to_learn(image)) return false;
  if (kind_ == ImageFilter::subject && is_regularization_image(image)) return false;
  if (kind_ == ImageFilter::regularization_images && !is_regularization_image(image)) return false;
  return std::ranges::all_of(words_, [&](const QString& word) {
    return to_qt(image.name + ' ' + image.written_caption()).contains(word, Qt::CaseInsensitive);
  });
}

void ImageListModel::choose_shown() {
  beginResetModel();
  shown_.clear();
  const std::vector<LibraryImage>& all = studio_.library.images();
  for (std::size_t index = 0; index < all.size(); ++index) {
    if (passes(all[index])) shown_.push_back(index);
  }
  if (goes_by_loss()) {
    std::vector<double> relative(all.size());
    for (const std::size_t index : shown_)
      relative[index] = losses_.find(all[index].path).value_or(SourceLoss{.relative = 0}).relative;
    std::ranges::stable_sort(shown_, std::greater(), [&](std::size_t index) { return relative[index]; });
  }
  endResetModel();
}

void ImageListModel::follow_settings() {
  const Settings& settings = studio_.document.settings();
  excluded_.clear();
  for (std::size_t dataset = 0; dataset < settings.datasets.size(); ++dataset) {
    for (const std::string& name : settings.datasets[dataset].exclude) excluded_.emplace(dataset, name);
  }
  const auto& report = studio_.check.report();
  const std::int64_t resolution = settings.train.resolution.value_or(report ? report->model.resolution : 0);
  const std::int64_t multiple =
      report && !report->awaits_download() ? family_named(report->model.family).side_multiple : 1;
  buckets_.clear();
  for (const DatasetSettings& dataset : settings.datasets) {
    const std::int64_t side = dataset.resolution.value_or(resolution);
    buckets_.push_back(side > 0 ? training_buckets(side, settings.train.buckets, multiple)
                                : std::vector<Size>());
  }
  check_warnings_.clear();
  held_out_.clear();
  if (report) {
    for (const CheckedImage& image : report->images) {
      if (image.held_out) held_out_.insert(image.path);
    }
    for (const std::string& warning : report->warnings)
      check_warnings_[warning.substr(0, warning.find(": "))] = warning;
  }
  find_copies();
  follow_losses();
  (kind_ == ImageFilter::held_out || kind_ == ImageFilter::too_small) && shown_.empty() ? choose_shown()
                                                                                        : announce_change();
}

// Newer losses do not reorder the images under somebody who is going through them.
void ImageListModel::follow_losses() {
  if (!losses_.follow(studio_)) return;
  goes_by_loss() && (shown_.empty() || losses_.empty()) ? choose_shown() : announce_change();
}

// What is found later joins a list of flawed images, and nothing leaves it.
void ImageListModel::follow_findings() {
  findings_delay_.stop();
  find_copies();
  const bool by_flaw = kind_ >= ImageFilter::with_warnings && kind_ <= ImageFilter::damaged;
  const std::vector<LibraryImage>& all = studio_.library.images();
  std::vector<std::size_t> joined;
  for (std::size_t index = 0; by_flaw && index < all.size(); ++index) {
    if (std::ranges::binary_search(shown_, index) || passes(all[index])) joined.push_back(index);
  }
  if (joined.size() <= shown_.size()) return announce_change();
  beginResetModel();
  shown_ = std::move(joined);
  endResetModel();
}

// Of the images of one dataset that look alike and are cropped alike, the best that trains is the original.
void ImageListModel::find_copies() {
  const std::vector<LibraryImage>& all = studio_.library.images();
  originals_.assign(all.size(), std::nullopt);
  std::unordered_map<std::string, std::size_t> first_by_key;
  for (const bool is_best : {true, false}) {
    for (std::size_t index = 0; index < all.size(); ++index) {
      const LibraryImage& image = all[index];
      const std::size_t best = review_.best_of(index);
      if ((best == index) != is_best || image.content_hash.empty() || is_excluded(image)) continue;
      const Cutout& cutout = edit_of(image).cutout;
      const auto [first, is_new] = first_by_key.try_emplace(
          std::to_string(image.dataset) + all[best].content_hash + (cutout.area ? cutout.key() : ""), index);
      if (!is_new) originals_[index] = first->second;
    }
  }
}

void ImageListModel::announce_change() {
  if (!shown_.empty()) Q_EMIT dataChanged(index(0), index(rowCount() - 1));
}

void ImageListModel::set_excluded(const std::vector<int>& rows, bool excluded) {
  auto wanted = excluded_;
  for (const int row : rows) {
    const std::pair key(image(row).dataset, image(row).name);
    excluded ? void(wanted.insert(key)) : void(wanted.erase(key));
  }
  studio_.document.edit_datasets(excluded ? "excluding" : "including",
                                 [&](std::vector<DatasetSettings>& datasets) {
                                   for (DatasetSettings& dataset : datasets) dataset.exclude.clear();
                                   for (const auto& [dataset, name] : wanted)
                                     datasets.at(dataset).exclude.push_back(name);
                                 });
}

void ImageListModel::edit(const QString& description, const std::vector<int>& rows,
                          const std::function<void(ImageEdit&)>& change) {
  std::vector<LibraryEdits::Change> changes;
  for (const int row : rows) {
    const LibraryImage& one = image(row);
    if (!is_editable(one)) continue;
    changes.push_back({one.dataset, one.name, edit_of(one).fitted_to(*one.size)});
    change(changes.back().edit);
  }
  studio_.library.image_edits.change(description, std::move(changes));
}

}  // namespace halftune
