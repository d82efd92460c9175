#pragma once

#include <algorithm>

#include "run/engine.h"

namespace halftune {

// "LoKr"
inline std::string title_of(AdapterType kind) {
  return std::string(spelled("LoRA", "DoRA", "LoKr", "LoHa").at(static_cast<std::size_t>(kind)));
}

// As result_noun, but an adapter goes by its kind.
inline std::string result_title(const Settings& settings) {
  return trains_adapter(settings.task) ? title_of(settings.adapter.kind)
                                       : std::string(result_noun(settings.task));
}

// Whether it trains an edit LoRA.
inline bool has_references(const Settings& settings) {
  return !std::ranges::all_of(settings.datasets, &fs::path::empty, &DatasetSettings::references);
}

// What each preview shows on its left: "control", "reference" or nothing.
inline std::string preview_source(const Settings& settings) {
  if (settings.task == TaskKind::controlnet) return "control";
  return has_references(settings) || !settings.preview.references.empty() ? "reference" : "";
}

// What a check's images are for.
struct ImageTotals {
  std::int64_t own = 0;  // those that are no regularization images
  std::int64_t with_control_file = 0;
  std::int64_t with_reference = 0;
  std::int64_t regularization_images = 0;
  std::int64_t to_generate = 0;  // regularization images that are still missing
};

ImageTotals image_totals(const CheckReport& report, const Settings& settings);

// "12 from files, and 3 as Canny edges (100 to 200)"
std::string controls_text(const ImageTotals& totals, const ControlNetSettings& canny);

// "for 12 of 15 images". Empty without any.
std::string references_text(const ImageTotals& totals);

// "20, and 180 to generate when training starts". Empty without any.
std::string regularization_images_text(const ImageTotals& totals);

// What a language model's dataset is counted in.
inline const char* example_noun(const Settings& settings) {
  return settings.task == TaskKind::dpo ? "pair" : "example";
}

struct TextTotals {
  std::int64_t held_out = 0;
  std::int64_t tokens = 0;
  std::int64_t trained_tokens = 0;  // those of held-out examples are only measured
};

inline TextTotals text_totals(const CheckReport& report) {
  TextTotals totals;
  for (const CheckedText& example : report.texts) {
    totals.tokens += example.tokens;
    example.held_out ? ++totals.held_out : totals.trained_tokens += example.trained_tokens;
  }
  return totals;
}

}  // namespace halftune
