#include "results/grid.h"

#include <algorithm>

#include "data/images/control.h"
#include "data/images/reference.h"
#include "project/model_defaults.h"
#include "results/contact_sheet.h"
#include "results/temporary_folder.h"
#include "run/check_totals.h"

namespace halftune {
namespace {

// A tuned flow model may be a bare transformer, far from the files that its base was found with.
void take_companions(ModelSettings& tuned, const ModelSummary& base) {
  for (const ModelPart& part : base.parts) {
    if (part.name == "vae") tuned.vae = part.path;
    if (part.name == "text_encoder") tuned.text_encoder = part.path;
  }
  if (!base.parts.empty()) tuned.variant = base.variant;
}

void steer(SampleRequest& request, const fs::path& control, Size size) {
  (request.controlnet.empty() ? request.references.emplace_back() : request.control) = control;
  request.preview.width = size.width;
  request.preview.height = size.height;
}

}  // namespace

Grid::Grid(const Engine& engine, TrialRequest trial, GridAxes axes)
    : engine_(engine),
      trial_(std::move(trial)),
      axes_(std::move(axes)),
      model_(engine.describe(trial_.project.settings.model)) {
  Settings& own = trial_.project.settings;
  own.preview = with_model_defaults(own, model_, /*bf16=*/false).preview;
  own.preview.seed = trial_.seed;
}

SampleRequest Grid::request_for(std::size_t image) const {
  const Settings& own = trial_.project.settings;
  const std::int64_t step = axes_.step_of(image);
  const fs::path exported = output_folder(own, Medium::images).step_export(step);
  SampleRequest request = sample_request(
      trial_, is_whole_export(exported) ? exported : engine_.export_adapter({trial_.project, step}));
  if (own.task == TaskKind::full) take_companions(request.model, model_);
  (request.controlnet.empty() ? request.strength : request.control_strength) = axes_.strength_of(image);
  if (!request.preview.width) request.preview.width = own.train.resolution;
  if (!request.preview.height) request.preview.height = own.train.resolution;
  return request;
}

void Grid::generate(const std::vector<fs::path>& files, Channel& channel,
                    const std::function<void(std::size_t)>& written) const {
  const Settings& own = trial_.project.settings;
  const TemporaryFolder scratch;
  const fs::path control_file = scratch.path() / "control.png";
  std::optional<Image> control;
  if (!preview_source(own).empty()) {
    control = load_trial_control(model_, own, trial_.control);
    save_png(own.task == TaskKind::controlnet ? *control : without_frame(*control), control_file);
  }
  require_writable_folder(files.front().parent_path());

  // At strength 0 every step gives the model's own image, so one serves them all.
  std::vector<SampleRequest> requests;
  std::vector<std::vector<std::size_t>> served;
  std::optional<std::size_t> untuned;
  for (std::size_t image = 0; image < axes_.size(); ++image) {
    channel.throw_if_stopping();
    const bool is_untuned = axes_.strength_of(image) == 0;
    if (is_untuned && untuned) {
      served[*untuned].push_back(image);
      continue;
    }
    if (is_untuned) untuned = requests.size();
    served.push_back({image});
    SampleRequest& request = requests.emplace_back(request_for(image));
    request.out = scratch.path() / "result.png";
    if (control) steer(request, control_file, control->size);
  }

  const auto report = [&](std::size_t done) {
    if (requests.size() > 1)
      channel.report(ProgressEvent{"generating", static_cast<std::int64_t>(done), std::ssize(requests)});
  };
  report(0);
  engine_.sample_each(requests, channel, [&](std::size_t index) {
    const fs::path& result = requests[index].out;
    if (control) save_png(beside_control(*control, load_image(result, control->size)), result);
    for (const std::size_t image : served[index]) {
      write_atomically(files.at(image), read_file(result));
      written(image);
    }
    report(index + 1);
  });
}

std::string Grid::subtitle() const {
  const PreviewSettings& preview = settings();
  std::vector<std::string> facts{trial_.project.settings.output.name, concat("seed ", preview.seed)};
  if (preview.guidance) facts.push_back(concat("CFG scale ", *preview.guidance));
  if (preview.steps && preview.sampler)
    facts.push_back(concat(*preview.steps, " steps of ", name_of(*preview.sampler)));
  if (!preview.negative_prompt.empty() && preview.guidance != 1)
    facts.push_back("negative prompt: " + preview.negative_prompt);
  return join(facts, " · ");
}

Image Grid::sheet(const std::vector<fs::path>& files) const {
  const Settings& own = trial_.project.settings;
  Sheet table{.title = trial_.prompt, .subtitle = subtitle(), .image_size = image_size(files.front())};
  const bool has_source = !preview_source(own).empty();
  if (has_source) {
    table.columns.emplace_back(own.task == TaskKind::controlnet ? "Control" : "Reference");
    table.image_size.width /= 2;
  }
  for (const std::int64_t step : axes_.steps) table.columns.push_back(concat("Step ", step));
  for (const double strength : axes_.strengths)
    table.rows.push_back(has_strength(own.task) ? concat("Strength\n", strength) : "");
  table.load = [&](std::size_t row, std::size_t column, Size size) {
    const auto file_in = [&](std::size_t step) { return files.at(step * axes_.strengths.size() + row); };
    if (!has_source) return load_image(file_in(column), size);
    return column == 0 ? load_half(file_in(0), Half::source, size)
                       : load_half(file_in(column - 1), Half::result, size);
  };
  return contact_sheet(table);
}

}  // namespace halftune
