#include "base/error.h"
#include "data/file_names.h"
#include "data/images/image_list.h"
#include "data/text/pair_records.h"
#include "data/text/text_files.h"
#include "ui/common/text.h"
#include "ui/start/task_inputs.h"

namespace halftune {
namespace {

ChosenData look_at_images(const fs::path& path) {
  const fs::path folder = fs::is_regular_file(path) ? path.parent_path() : path;
  std::vector<std::string> warnings;
  const std::int64_t count = std::ssize(list_images(folder, warnings));
  if (count == 0) {
    throw InputError(folder.string(),
                     ": holds no images. Put JPEG, PNG or WebP files in it, or choose another folder.");
  }
  return {Medium::images, folder, counted(count, "image"), to_qt(folder.filename())};
}

// Records are checked when the project is made, which needs the model's tokenizer.
ChosenData look_at_text(const fs::path& path) {
  if (looks_like_image(path))
    throw InputError(path.string(),
                     ": is not text. Choose plain text, Markdown, JSONL, JSON, CSV or Parquet.");
  std::vector<std::string> warnings;
  const std::vector<CorpusFile> files = list_text_files({path}, warnings);
  std::int64_t bytes = 0;
  for (const CorpusFile& file : files) bytes += static_cast<std::int64_t>(fs::file_size(file.path));
  const QString sort = holds_pairs({path}) ? " of preference pairs" : "";
  return {Medium::text, path, counted(std::ssize(files), "file") + ", " + to_qt(readable_bytes(bytes)) + sort,
          to_qt(fs::is_directory(path) ? path.filename() : path.stem())};
}

}  // namespace

ChosenData look_at_data(const fs::path& path, std::optional<Medium> medium) {
  const bool text = medium ? medium == Medium::text : !looks_like_image(path) && holds_text(path);
  return text ? look_at_text(path) : look_at_images(path);
}

}  // namespace halftune
