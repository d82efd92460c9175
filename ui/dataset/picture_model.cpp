#include "ui/dataset/picture_model.h"

#include <algorithm>

#include "data/buckets.h"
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
  connect(&studio.library, &PictureLibrary::measured, this, &PictureModel::announce_change);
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
  return plain_tooltip((QStringList{to_qt(one.name), to_qt(one.caption)} + notes(one).warnings).join('\n'));
}

std::string PictureModel::training_caption(const LibraryPicture& picture) const {
  const auto& datasets = studio_.document.settings().datasets;
  return picture.training_caption(picture.dataset < datasets.size() ? datasets[picture.dataset].trigger : "");
}

std::int64_t PictureModel::tokens(const LibraryPicture& picture) const {
  return static_cast<std::int64_t>(studio_.library.count_tokens(training_caption(picture)));
}

bool PictureModel::is_excluded(const LibraryPicture& picture) const {
  return excluded_.contains({picture.dataset, picture.name});
}

bool PictureModel::needs_caption(const LibraryPicture& picture) const {
  return picture.caption.empty() && picture.problem.empty() && picture.damage.empty() &&
         !is_excluded(picture);
}

PictureNotes PictureModel::notes(const LibraryPicture& picture) const {
  PictureNotes notes{.excluded = is_excluded(picture)};
  const auto reported = check_warnings_.find(picture.path.native());
  const std::string& fault = reported == check_warnings_.end() ? picture.damage : reported->second;
  if (!fault.empty()) notes.warnings << without_path(fault, picture.path);
  if (!picture.problem.empty()) notes.warnings << to_qt(picture.problem);
  if (needs_caption(picture) && picture.folder_caption.empty()) {
    notes.warnings << "It has no caption. Say what it shows.";
  }
  if (!picture.size || buckets_.empty()) return notes;
  notes.bucket = nearest_bucket(buckets_, *picture.size);
  notes.crop = crop_fractions(*picture.size, *notes.bucket);
  if (is_much_enlarged(*picture.size, *notes.bucket)) {
    notes.warnings << "It is small, and enlarging will blur it. Use a larger copy, or leave it out.";
  }
  const double kept = notes.crop.width() * notes.crop.height();
  if (kept < 0.7) {
    notes.warnings << QString("The crop cuts off %1% of it. See that the subject is inside.")
                          .arg(qRound(100 * (1 - kept)));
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
  return std::ranges::all_of(words_, [&](const QString& word) {
    return to_qt(picture.name + ' ' + picture.caption).contains(word, Qt::CaseInsensitive);
  });
}

void PictureModel::choose_shown() {
  beginResetModel();
  shown_.clear();
  const std::vector<LibraryPicture>& all = studio_.library.pictures();
  for (std::size_t index = 0; index < all.size(); ++index) {
    if (passes(all[index])) shown_.push_back(index);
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
  buckets_ = resolution > 0 ? training_buckets(resolution, settings.train.buckets) : std::vector<Size>();
  check_warnings_.clear();
  if (report) {
    for (const std::string& warning : report->warnings)
      check_warnings_[warning.substr(0, warning.find(": "))] = warning;
  }
  announce_change();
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
  studio_.document.edit(excluded ? "leaving out" : "including", [&](Settings& settings) {
    for (DatasetSettings& dataset : settings.datasets) dataset.exclude.clear();
    for (const auto& [dataset, name] : wanted) settings.datasets.at(dataset).exclude.push_back(name);
  });
}

}  // namespace halftune
