#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The closed sets of values that settings, files and the engine share, with their public spellings.
namespace halftune {

enum class TaskKind { lora, controlnet, embedding, full, dpo };
enum class Medium { images, text };
enum class AdapterType { lora, dora, lokr, loha };
enum class Precision { fp16, bf16, fp32 };
enum class Quantisation { none, int8, fp8, nf4 };
enum class BasePrecision { fp16, bf16, fp32, int8, fp8, nf4 };
enum class Matmul { half, eight_bit };
enum class Prediction { epsilon, v, flow };
enum class Variant { base, distilled };
enum class TimestepSampling { logit_normal, uniform };
enum class Schedule { constant, linear, cosine, cosine_with_restarts };
enum class OptimizerKind { adamw, adamw8bit, adafactor, prodigy };
enum class LossKind { mse, huber, smooth_l1 };
enum class HuberSchedule { snr, exponential, constant };
enum class Sampler { euler, euler_a, dpmpp_2m_karras };
enum class ExportFormat { kohya, diffusers, single_file, peft, gguf, transformers };
enum class ChatTemplate { chatml, llama2, llama3, mistral, alpaca };
enum class LossScope { replies, all };
enum class Switch { automatic, on, off };
enum class Fast { automatic, off };

template <typename... Names>
constexpr auto spelled(Names... names) {
  return std::array{std::string_view(names)...};
}

// In the order of the enumerators. The argument only selects the overload.
constexpr auto spellings(TaskKind) { return spelled("lora", "controlnet", "embedding", "full", "dpo"); }
constexpr auto spellings(Medium) { return spelled("pictures", "text"); }
constexpr auto spellings(AdapterType) { return spelled("lora", "dora", "lokr", "loha"); }
constexpr auto spellings(Precision) { return spelled("fp16", "bf16", "fp32"); }
constexpr auto spellings(Quantisation) { return spelled("none", "int8", "fp8", "nf4"); }
constexpr auto spellings(BasePrecision) { return spelled("fp16", "bf16", "fp32", "int8", "fp8", "nf4"); }
constexpr auto spellings(Matmul) { return spelled("half", "8bit"); }
constexpr auto spellings(Prediction) { return spelled("epsilon", "v", "flow"); }
constexpr auto spellings(Variant) { return spelled("base", "distilled"); }
constexpr auto spellings(TimestepSampling) { return spelled("logit_normal", "uniform"); }
constexpr auto spellings(Schedule) { return spelled("constant", "linear", "cosine", "cosine_with_restarts"); }
constexpr auto spellings(OptimizerKind) { return spelled("adamw", "adamw8bit", "adafactor", "prodigy"); }
constexpr auto spellings(LossKind) { return spelled("mse", "huber", "smooth_l1"); }
constexpr auto spellings(HuberSchedule) { return spelled("snr", "exponential", "constant"); }
constexpr auto spellings(Sampler) { return spelled("euler", "euler_a", "dpmpp_2m_karras"); }
constexpr auto spellings(ExportFormat) {
  return spelled("kohya", "diffusers", "single_file", "peft", "gguf", "transformers");
}
constexpr auto spellings(ChatTemplate) { return spelled("chatml", "llama2", "llama3", "mistral", "alpaca"); }
constexpr auto spellings(LossScope) { return spelled("replies", "all"); }
constexpr auto spellings(Fast) { return spelled("auto", "off"); }
constexpr auto spellings(Switch) { return spelled("auto", "on", "off"); }

constexpr bool is_eight_bit(Quantisation kind) {
  return kind == Quantisation::int8 || kind == Quantisation::fp8;
}

// Whether it trains a LoRA or a relative of one.
constexpr bool trains_adapter(TaskKind task) { return task == TaskKind::lora || task == TaskKind::dpo; }

constexpr Medium medium_of(ExportFormat format) {
  return format >= ExportFormat::peft ? Medium::text : Medium::images;
}

// The usual one first.
inline std::vector<ExportFormat> export_formats(Medium medium, TaskKind task) {
  if (medium == Medium::text && task == TaskKind::full) return {ExportFormat::transformers};
  if (medium == Medium::text) return {ExportFormat::peft, ExportFormat::gguf};
  if (task == TaskKind::lora) return {ExportFormat::kohya, ExportFormat::diffusers};
  if (task == TaskKind::full) return {ExportFormat::single_file, ExportFormat::diffusers};
  return {task == TaskKind::controlnet ? ExportFormat::diffusers : ExportFormat::single_file};
}

constexpr bool exports_folder(ExportFormat format, TaskKind task) {
  return format == ExportFormat::peft || format == ExportFormat::transformers ||
         (format == ExportFormat::diffusers && task != TaskKind::lora);
}

// What the task makes, as in "the finished LoRA".
constexpr std::string_view result_noun(TaskKind task) {
  return spelled("LoRA", "ControlNet", "embedding", "model", "LoRA").at(static_cast<std::size_t>(task));
}

template <typename Choice>
std::string name_of(Choice choice) {
  return std::string(spellings(choice).at(static_cast<std::size_t>(choice)));
}

template <typename Choice>
std::optional<Choice> parse_choice(std::string_view name) {
  const auto names = spellings(Choice{});
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names.at(index) == name) return static_cast<Choice>(index);
  }
  return std::nullopt;
}

}  // namespace halftune
