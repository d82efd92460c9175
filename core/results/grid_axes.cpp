#include "results/grid_axes.h"

#include <algorithm>
#include <set>

#include "results/trial_request.h"

namespace halftune {
namespace {

constexpr std::size_t most_usual_steps = 8;
constexpr double strongest = 4;

// Each once, in the order given.
template <typename Number, typename Check>
std::vector<Number> listed_numbers(std::string_view text, const Check& checked) {
  std::vector<Number> numbers;
  for (const std::string& part : split(replace_all(std::string(text), ",", " "), ' ')) {
    const std::string_view word = trim(part);
    if (word.empty()) continue;
    const Number number = checked(word, parse_number<Number>(word));
    if (std::ranges::count(numbers, number) == 0) numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

std::vector<std::int64_t> saved_steps(const OutputFolder& output) {
  std::set<std::int64_t> steps;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(output.folder, absent)) {
    const std::string file = entry.path().filename().string();
    if (!file.starts_with(output.name)) continue;
    const std::size_t digits = file.find_first_of("0123456789", output.name.size());
    const std::int64_t step = digits == std::string::npos ? 0 : leading_number(file.substr(digits));
    if (step > 0 && !steps.contains(step) && output.existing_export(step)) steps.insert(step);
  }
  if (steps.empty()) return output.checkpoint_steps();
  return {steps.begin(), steps.end()};
}

std::vector<std::int64_t> usual_steps(const std::vector<std::int64_t>& saved) {
  const std::size_t count = std::min(saved.size(), most_usual_steps);
  std::vector<std::int64_t> steps;
  for (std::size_t place = 1; place <= count; ++place)
    steps.push_back(saved[place * saved.size() / count - 1]);
  return steps;
}

GridAxes parse_grid_axes(std::string_view steps, std::string_view strengths,
                         const std::vector<std::int64_t>& saved, TaskKind task) {
  GridAxes axes;
  axes.steps =
      listed_numbers<std::int64_t>(steps, [&](std::string_view word, std::optional<std::int64_t> step) {
        if (step && std::ranges::binary_search(saved, *step)) return *step;
        throw InputError("\"", word, "\" is not a saved step. Choose among ", join(saved, ", "), ".");
      });
  if (axes.steps.empty()) axes.steps = usual_steps(saved);
  if (has_strength(task)) {
    const double weakest = task == TaskKind::controlnet ? 0 : -strongest;
    const auto checked = [&](std::string_view word, std::optional<double> strength) {
      if (strength && *strength >= weakest && *strength <= strongest) return *strength;
      throw InputError("\"", word, "\" is not a strength from ", weakest, " to ", strongest,
                       ". Write them with decimal points, as in ", usual_strengths, ".");
    };
    axes.strengths = listed_numbers<double>(strengths, checked);
    if (axes.strengths.empty()) axes.strengths = listed_numbers<double>(usual_strengths, checked);
  }
  if (axes.size() > most_grid_images) {
    throw InputError("That grid has ", axes.size(), " images, and one can have ", most_grid_images,
                     ". Choose fewer steps or strengths.");
  }
  return axes;
}

}  // namespace halftune
