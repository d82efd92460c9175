#include "tasks/images/preview_controls.h"

#include "data/file_names.h"
#include "tasks/images/input_encoder.h"

namespace halftune {
namespace {

const DatasetImage& image_for(const Examples& examples, const std::vector<std::string>& prompts,
                              std::size_t index) {
  for (const auto* images : {&examples.held_out(), &examples.images()}) {
    const auto found = std::ranges::find(*images, prompts[index], &DatasetImage::caption);
    if (found != images->end()) return *found;
  }
  return examples.images()[index * examples.images().size() / prompts.size()];
}

}  // namespace

std::vector<fs::path> preview_control_files(const PreviewSettings& settings) {
  const fs::path& path = settings.controls;
  if (path.empty()) return {};
  std::vector<std::string> warnings;
  std::vector<fs::path> files = {path};
  if (fs::is_directory(path)) {
    files = visible_files(path, warnings);
    std::erase_if(files, std::not_fn(looks_like_image));
  }
  if (files.empty())
    throw InputError("preview.controls: ", path.string(), " holds no image. Add one, or remove the key.");
  return files;
}

std::vector<Image> preview_controls(const ImageJob& job, Size size) {
  const std::vector<fs::path> files = preview_control_files(job.settings.preview);
  const std::vector<std::string> prompts = job.preview_prompts();
  std::vector<Image> controls;
  for (std::size_t index = 0; index < prompts.size(); ++index) {
    if (files.empty()) {
      const DatasetImage& image = image_for(job.examples, prompts, index);
      controls.push_back(load_control(image, job.settings.controlnet, size, central_crop(image.size, size)));
    } else {
      controls.push_back(load_image(files[index % files.size()], size));
    }
  }
  return controls;
}

}  // namespace halftune
