#include "ui/dataset/picture_model.h"

#include <algorithm>
#include <functional>

#include "data/buckets.h"
#include "data/captions.h"
#include "project/new_word.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

QRectF crop_fractions(Size picture, Size bucket) {
  const Crop crop = central_crop(picture, bucket);
  const auto across = [&](std::int64_t x) {
    return static_cast<double>(x) / static_cast<double>(crop.scaled.width);
  };
  const auto down = [&](std::int64_t y) {
    return static_cast<double>(y) / static_cast<double>(crop.scaled.height);
  };
  return {across(crop.left), down(crop.top), across(bucket.width), down(bucket.height)};
}

QString without_path(const std::string& message, const fs::path& path) {
  return capitalised(to_qt(message).remove(to_qt(path) + ": "));
}

}  // namespace

PictureModel::PictureModel(Studio& studio, QObject* parent) : QAbstractListModel(parent), studio_(studio) {
  connect(&studio.library, &PictureLibrary::relisted, this, &PictureModel::choose_shown);
  connect(&studio.library, &PictureLibrary::measured, this, [this] {
    find_copies();
    announce_change();
  });
  connect(&studio.run, &RunSession::replaced, this, [this] { losses_.forget(); });
  connect(&studio.run, &RunSession::log_changed, this, &PictureModel::follow_losses);
  connect(&studio.library, &PictureLibrary::captions_changed, this, &PictureModel::announce_change);
  connect(&studio.document, &ProjectDocument::changed, this, &PictureModel::follow_settings);
  connect(&studio.check, &ProjectCheck::changed, this, [this] {
    if (!studio_.check.under_way()) follow_settings();
  });
}

int PictureModel::rowCount(const QModelIndex& parent) const {
  return parent.isValid() ? 0 : static_cast<int>(shown_.size());
}

QVariant PictureModel::data(const QModelIndex& index, int role) const {
  if (role != Qt::DisplayRole && role != Qt::ToolTipRole) return {};
  const LibraryPicture& one = picture(index.row());
  if (role == Qt::DisplayRole) return to_qt(one.name);
  const PictureNotes noted = notes(one);
  QStringList lines = QStringList{to_qt(one.name), to_qt(one.written_caption())} + noted.warnings;
  if (noted.loss) lines << loss_explanation(*noted.loss);
  return plain_tooltip(lines.join('\n'));
}

// The settings may be a moment ahead of the library.
const DatasetSettings& PictureModel::dataset_of(const LibraryPicture& picture) const {
  static const DatasetSettings removed;
  const auto& datasets = studio_.document.settings().datasets;
  return picture.dataset < datasets.size() ? datasets[picture.dataset] : removed;
}

std::string PictureModel::training_caption(const LibraryPicture& picture) const {
  const Settings& settings = studio_.document.settings();
  const std::string& trigger = dataset_of(picture).trigger;
  const std::string word = settings.task == TaskKind::embedding ? embedding_token(settings) : "";
  const bool has_word = with_trigger(trigger, word) == trigger;
  return picture.training_caption(has_word ? trigger : concat(word, " ", trigger));
}

std::int64_t PictureModel::tokens(const LibraryPicture& picture) const {
  return static_cast<std::int64_t>(studio_.library.count_tokens(training_caption(picture)));
}

QString PictureModel::use_text(const LibraryPicture& picture) const {
  if (!picture.damage.empty()) return "Does not train: it is damaged";
  if (is_excluded(picture)) return "Does not train: it is left out";
  if (!picture.problem.empty()) return "Its caption cannot be read";
  if (control_of(picture) == ControlKind::file && picture.control.empty())
    return "Does not train: it has no control";
  const QString use = held_out_.contains(picture.path.native()) ? "Validates on" : "Trains on";
  const std::string caption = training_caption(picture);
  return use + (caption.empty() ? " an empty prompt" : ": " + to_qt(caption));
}

bool PictureModel::is_excluded(const LibraryPicture& picture) const {
  return excluded_.contains({picture.dataset, picture.name});
}

bool PictureModel::is_hard_to_learn(const LibraryPicture& picture) const {
  return !losses_.empty() && losses_.find(picture.path).value_or(SourceLoss()).stands_out;
}

bool PictureModel::needs_caption(const LibraryPicture& picture) const {
  return picture.written_caption().empty() && picture.problem.empty() && picture.damage.empty() &&
         !is_excluded(picture) && (!is_class_picture(picture) || training_caption(picture).empty());
}

ControlKind PictureModel::control_of(const LibraryPicture& picture) const {
  if (studio_.document.settings().task != TaskKind::controlnet) return ControlKind::none;
  return dataset_of(picture).controls.empty() && picture.control.empty() ? ControlKind::edges
                                                                         : ControlKind::file;
}

QStringList PictureModel::file_warnings(const LibraryPicture& picture) const {
  const auto reported = [this](const fs::path& file, const std::string& otherwise) {
    const auto found = check_warnings_.find(file.native());
    return found == check_warnings_.end() ? otherwise : found->second;
  };
  QStringList warnings;
  warnings << without_path(reported(picture.path, picture.damage), picture.path) << to_qt(picture.problem);
  if (!picture.mask.empty()) {
    warnings << to_qt(reported(picture.mask, ""));
  } else if (!dataset_of(picture).masks.empty()) {
    warnings << "It has no mask.";
  }
  if (!picture.control.empty()) {
    warnings << to_qt(reported(picture.control, "")).replace(to_qt(picture.control) + ':', "Its control");
  } else if (control_of(picture) == ControlKind::file) {
    warnings << "It has no control picture, and is left out.";
  }
  const auto copies = copies_.find({picture.dataset, picture.content_hash});
  if (copies != copies_.end() && copies->second.size() > 1 && !is_excluded(picture)) {
    const std::string& other = copies->second.at(copies->second.front() == picture.name ? 1 : 0);
    warnings << "It is the same picture as " + to_qt(other) + ". Leave one out.";
  }
  warnings.removeAll(QString());
  return warnings;
}

PictureNotes PictureModel::notes(const LibraryPicture& picture) const {
  PictureNotes notes{.excluded = is_excluded(picture),
                     .held_out = held_out_.contains(picture.path.native()),
                     .class_picture = is_class_picture(picture),
                     .control = control_of(picture),
                     .repeats = dataset_of(picture).repeats.value_or(picture.repeats),
                     .loss = losses_.find(picture.path)};
  notes.warnings = file_warnings(picture);
  if (needs_caption(picture) && picture.folder_caption.empty()) {
    notes.warnings << "It has no caption. Say what it shows.";
  }
  if (!picture.size || picture.dataset >= buckets_.size() || buckets_[picture.dataset].empty()) return notes;
  notes.bucket = nearest_bucket(buckets_[picture.dataset], *picture.size);
  notes.crop = crop_fractions(*picture.size, *notes.bucket);
  if (is_much_enlarged(*picture.size, *notes.bucket)) {
    notes.warnings << "It is small, and enlarging will blur it. Use a larger copy, or leave it out.";
  }
  if (is_heavily_cropped(*picture.size, *notes.bucket)) {
    notes.warnings << QString("The crop cuts off %1% of it. See that the subject is inside.")
                          .arg(percent_cut_off(*picture.size, *notes.bucket));
  }
  return notes;
}

void PictureModel::filter(PictureFilter kind, const QString& words) {
  kind_ = kind;
  words_ = words.split(' ', Qt::SkipEmptyParts);
  choose_shown();
}

bool PictureModel::passes(const LibraryPicture& picture) const {
  if (kind_ == PictureFilter::uncaptioned && !needs_caption(picture)) return false;
  if (kind_ == PictureFilter::excluded && !is_excluded(picture)) return false;
  if (kind_ == PictureFilter::with_warnings && notes(picture).warnings.isEmpty()) return false;
  if (kind_ == PictureFilter::held_out && !held_out_.contains(picture.path.native())) return false;
  if (kind_ == PictureFilter::by_loss && losses_.empty()) return false;
  if (kind_ == PictureFilter::hard_to_learn && !is_hard_to_learn(picture)) return false;
  if (kind_ == PictureFilter::subject && is_class_picture(picture)) return false;
  if (kind_ == PictureFilter::class_pictures && !is_class_picture(picture)) return false;
  return std::ranges::all_of(words_, [&](const QString& word) {
    return to_qt(picture.name + ' ' + picture.written_caption()).contains(word, Qt::CaseInsensitive);
  });
}

void PictureModel::choose_shown() {
  beginResetModel();
  shown_.clear();
  const std::vector<LibraryPicture>& all = studio_.library.pictures();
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

void PictureModel::follow_settings() {
  const Settings& settings = studio_.document.settings();
  excluded_.clear();
  for (std::size_t dataset = 0; dataset < settings.datasets.size(); ++dataset) {
    for (const std::string& name : settings.datasets[dataset].exclude) excluded_.emplace(dataset, name);
  }
  const auto& report = studio_.check.report();
  const std::int64_t resolution = settings.train.resolution.value_or(report ? report->model.resolution : 0);
  buckets_.clear();
  for (const DatasetSettings& dataset : settings.datasets) {
    const std::int64_t side = dataset.resolution.value_or(resolution);
    buckets_.push_back(side > 0 ? training_buckets(side, settings.train.buckets) : std::vector<Size>());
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
  kind_ == PictureFilter::held_out&& shown_.empty() ? choose_shown() : announce_change();
}

// Newer losses do not reorder the pictures under somebody who is going through them.
void PictureModel::follow_losses() {
  if (!losses_.follow(studio_)) return;
  goes_by_loss() && (shown_.empty() || losses_.empty()) ? choose_shown() : announce_change();
}

void PictureModel::find_copies() {
  copies_.clear();
  for (const LibraryPicture& picture : studio_.library.pictures()) {
    if (picture.content_hash.empty() || is_excluded(picture)) continue;
    copies_[{picture.dataset, picture.content_hash}].push_back(picture.name);
  }
}

void PictureModel::announce_change() {
  if (!shown_.empty()) Q_EMIT dataChanged(index(0), index(rowCount() - 1));
}

void PictureModel::set_excluded(const std::vector<int>& rows, bool excluded) {
  auto wanted = excluded_;
  for (const int row : rows) {
    const std::pair key(picture(row).dataset, picture(row).name);
    excluded ? void(wanted.insert(key)) : void(wanted.erase(key));
  }
  std::vector<TextList> names(studio_.document.settings().datasets.size());
  for (const auto& [dataset, name] : wanted) names.at(dataset).push_back(name);
  studio_.document.set_excluded(excluded ? "leaving out" : "including", names);
}

}  // namespace halftune
