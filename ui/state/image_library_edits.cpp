#include "ui/state/image_library_edits.h"

#include "base/text_encoding.h"
#include "ui/common/text.h"

namespace halftune {
namespace {

constexpr const char* image_edits_topic = "image edits";

}  // namespace

LibraryEdits::LibraryEdits(ProjectDocument& document, Edits& edits, Notices& notices)
    : document_(document), edits_(edits), notices_(notices) {
  connect(&document, &ProjectDocument::opened, this, [this] {
    files_.clear();
    unsaved_.clear();
    notices_.withdraw(image_edits_topic);
  });
  connect(&document, &ProjectDocument::changed, this, &LibraryEdits::follow_settings);
}

// The settings may be a moment ahead of the library.
const LibraryEdits::File* LibraryEdits::file_of(std::size_t dataset) const {
  const auto& datasets = document_.settings().datasets;
  const auto found = dataset < datasets.size() ? files_.find(datasets[dataset].edits.native()) : files_.end();
  return found == files_.end() ? nullptr : &found->second;
}

const ImageEdit& LibraryEdits::find(std::size_t dataset, const std::string& name) const {
  static const ImageEdit none;
  const File* file = file_of(dataset);
  if (file == nullptr) return none;
  const auto found = file->edits.find(name);
  return found == file->edits.end() ? none : found->second;
}

bool LibraryEdits::is_editable(std::size_t dataset) const {
  const File* file = file_of(dataset);
  return dataset < document_.settings().datasets.size() && (file == nullptr || file->is_read);
}

QString LibraryEdits::problem() const {
  for (std::size_t dataset = 0; dataset < document_.settings().datasets.size(); ++dataset) {
    if (const File* file = file_of(dataset); file != nullptr && !file->problem.isEmpty())
      return file->problem;
  }
  return {};
}

void LibraryEdits::follow_settings() {
  for (const DatasetSettings& dataset : document_.settings().datasets) {
    if (!dataset.edits.empty() && files_.try_emplace(dataset.edits).second) read(dataset.edits);
  }
}

void LibraryEdits::read_again() {
  for (const auto& entry : files_) read(entry.first);
}

// In turn with the writes, so that whatever it misses is still among the unsaved.
void LibraryEdits::read(const fs::path& path) {
  edits_.writer.append(
      [path] {
        File file;
        try {
          file.edits = read_edits(path);
        } catch (const InputError& error) {
          file.problem = error.what();
        }
        // The next edit makes a missing file anew, but must not replace a damaged one.
        std::error_code unknown;
        file.is_read = file.problem.isEmpty() || !fs::exists(path, unknown);
        return file;
      },
      [this, path](File file) {
        const auto known = files_.find(path);
        if (known == files_.end()) return;
        if (const auto newer = unsaved_.find(path); newer != unsaved_.end()) {
          for (const auto& [name, edit] : newer->second) file.edits[name] = edit;
        }
        const bool differs = known->second.is_read != file.is_read || known->second.problem != file.problem ||
                             known->second.edits != file.edits;
        known->second = std::move(file);
        if (!differs) return;
        Q_EMIT changed();
        Q_EMIT saved();
      });
}

// A folder that is listed twice shares one.
fs::path LibraryEdits::file_to_write(std::size_t dataset) {
  const std::vector<DatasetSettings>& all = document_.settings().datasets;
  if (!all.at(dataset).edits.empty()) return all[dataset].edits;
  const fs::path folder = all[dataset].path;
  const auto twin = std::ranges::find_if(
      all, [&](const DatasetSettings& other) { return other.path == folder && !other.edits.empty(); });
  fs::path file = twin == all.end() ? fs::path() : twin->edits;
  for (int number = 1; file.empty(); ++number) {
    const fs::path next =
        document_.project().file.parent_path() /
        concat(printable_text(own_name(folder)), number == 1 ? "" : concat("-", number), edits_extension);
    std::error_code unknown;
    if (!fs::exists(next, unknown) && files_.try_emplace(next, File{.is_read = true}).second) file = next;
  }
  document_.set_edits_file(folder, file);
  return file;
}

void LibraryEdits::change(const QString& description, std::vector<Change> changes) {
  const auto both = std::make_shared<std::pair<ByFile, ByFile>>();
  std::map<std::size_t, std::string> files;
  for (Change& one : changes) {
    const ImageEdit present = find(one.dataset, one.name);
    if (!is_editable(one.dataset) || present == one.edit ||
        (present.changes_nothing() && one.edit.changes_nothing()))
      continue;
    std::string& file = files[one.dataset];
    if (file.empty()) file = file_to_write(one.dataset);
    both->first[file][one.name] = present;
    both->second[file][one.name] = std::move(one.edit);
  }
  if (files.empty()) return;
  Edits::push(
      edits_.of_dataset, description, [this, both] { apply(both->second); },
      [this, both] { apply(both->first); });
}

void LibraryEdits::apply(const ByFile& changes) {
  for (const auto& [file, edits] : changes) {
    ImageEdits& shown = files_[file].edits;
    ImageEdits& unsaved = unsaved_[file];
    for (const auto& [name, edit] : edits) {
      unsaved[name] = edit;
      edit.changes_nothing() ? void(shown.erase(name)) : void(shown[name] = edit);
    }
  }
  save();
  Q_EMIT changed();
}

void LibraryEdits::save() {
  for (const auto& [path, edits] : unsaved_) {
    const auto written = std::make_shared<const ImageEdits>(edits);
    edits_.writer.append(
        [file = path, written] { update_edits(file, *written); },
        [this, file = path, written] {
          const auto left = unsaved_.find(file);
          if (left == unsaved_.end()) return;
          std::erase_if(left->second, [&](const auto& entry) {
            const auto same = written->find(entry.first);
            return same != written->end() && same->second == entry.second;
          });
          if (left->second.empty()) unsaved_.erase(left);
          if (unsaved_.empty()) notices_.withdraw(image_edits_topic);
          if (!files_[file].problem.isEmpty()) read(file);
          Q_EMIT saved();
        },
        [this](const QString& problem) {
          notices_.post(
              {.topic = image_edits_topic,
               .text = "Your rotations, crops and masks are kept here, but are not saved yet. " + problem,
               .ways_forward = {{"Try again", [this] { save(); }},
                                {"Discard them", [this] { discard_unsaved(); }}}});
        });
  }
}

void LibraryEdits::discard_unsaved() {
  unsaved_.clear();
  notices_.withdraw(image_edits_topic);
  read_again();
}

}  // namespace halftune
