#include "tasks/images/preview_sources.h"

#include <algorithm>

#include "base/error.h"
#include "data/file_names.h"
#include "data/images/image_facts.h"

namespace halftune {

std::vector<fs::path> preview_files(const fs::path& path, const char* key) {
  if (path.empty()) return {};
  std::vector<std::string> warnings;
  std::vector<fs::path> files = {path};
  if (fs::is_directory(path)) {
    files = visible_files(path, warnings);
    std::erase_if(files, std::not_fn(looks_like_image));
  }
  if (files.empty())
    throw InputError(key, ": ", path.string(), " holds no image. Add one, or remove the key.");
  return files;
}

std::vector<std::string> spare_preview_warnings(const char* key, std::size_t images, std::size_t prompts) {
  if (images <= prompts) return {};
  return {concat(key, " has ", images, " images, and only the first ", prompts,
                 " will be used. Give preview.prompts one for each.")};
}

const ExampleImage* image_for(const Examples& examples, const std::vector<std::string>& prompts,
                              std::size_t index, bool edited) {
  std::vector<const ExampleImage*> others;
  for (const auto* images : {&examples.held_out(), &examples.images()}) {
    for (const ExampleImage& image : *images) {
      if (edited && !image.reference_size) continue;
      if (image.caption == prompts[index]) return &image;
      if (images == &examples.images() || edited) others.push_back(&image);
    }
  }
  return others.empty() ? nullptr : others[index * others.size() / prompts.size()];
}

std::vector<ExampleImage> preview_edits(const Settings& settings, const StoredImageModel& model,
                                        const Examples& examples, const std::vector<std::string>& prompts) {
  const PreviewSettings& preview = settings.preview;
  const std::int64_t side = examples.resolution();
  const std::vector<fs::path> files = preview_files(preview.references, "preview.references");
  std::vector<ExampleImage> edits;
  for (std::size_t index = 0; index < prompts.size(); ++index) {
    const ExampleImage* own = image_for(examples, prompts, index, /*edited=*/true);
    if (files.empty() && own == nullptr) break;
    ExampleImage& edit = edits.emplace_back(files.empty() ? *own : ExampleImage());
    if (!files.empty()) {
      edit.control = files[index % files.size()];
      const ImageFacts facts = image_facts(edit.control);
      edit.control_hash = facts.content_hash;
      edit.reference_size = edit.size = facts.size;
      edit.bucket = nearest_bucket(
          training_buckets(side, settings.train.buckets, model.family().side_multiple), edit.size);
    }
    if (preview.width || preview.height)
      edit.size = edit.bucket = {preview.width.value_or(side), preview.height.value_or(side)};
  }
  return edits;
}

}  // namespace halftune
