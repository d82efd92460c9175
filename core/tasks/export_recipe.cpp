#include "tasks/export_recipe.h"

#include <ATen/ATen.h>
#include <c10/core/GradMode.h>

#include <ctime>
#include <iomanip>

#include "base/error.h"
#include "formats/byte_reader.h"
#include "nn/precision.h"

namespace halftune {
namespace {

void require_read_back(const fs::path& path, const std::function<bool()>& matches) {
  bool whole = false;
  try {
    whole = matches();
  } catch (const InputError&) {
    whole = false;
  }
  if (whole) return;
  // It must not pass for a result.
  std::error_code ignored;
  fs::remove(path, ignored);
  throw RunError(path.string(), ": does not read back as it was written. Check the disk, then export again.");
}

void require_finite_tensor(const std::string& name, const at::Tensor& tensor, const fs::path& path,
                           const std::string& remedy) {
  if (tensor.isfinite().all().item<bool>()) return;
  throw RunError(path.string(), ": was not written: ", name, " is not finite in ",
                 name_of(precision_of(tensor.scalar_type())), ". ", remedy);
}

}  // namespace

NamedTensors stored_values(const TensorTable& trainables) {
  NamedTensors values;
  for (const auto& [name, stored] : trainables) values[name] = view_of(stored);
  return values;
}

LoraModules stored_modules(const TensorTable& trainables, const ExportRecipe& recipe) {
  LoraModules modules;
  for (const auto& [path, alpha] : recipe.alphas) {
    modules[path] = {view_of(trainables.at(path + ".down")), view_of(trainables.at(path + ".up")), alpha};
  }
  return modules;
}

void require_finite(const NamedTensors& tensors, const fs::path& path) {
  for (const auto& [name, tensor] : tensors) require_finite_tensor(name, tensor, path, overflow_remedy);
}

RunError unchanged_error(const std::string& finding, Precision exported) {
  return RunError(finding, " in ", name_of(exported),
                  ", so it would change nothing. Raise train.learning_rate or train.steps.");
}

void require_trained(const Adapter& adapter, Precision exported) {
  if (std::ranges::none_of(adapter.modules(), [&](const auto& entry) {
        return entry.second.up.to(dtype_of(exported)).any().template item<bool>();
      })) {
    throw unchanged_error("The adapter is still all zeros", exported);
  }
}

void verify_written(const fs::path& path, const TensorTable& tensors) {
  require_read_back(path,
                    [&] { return fingerprint(read_safetensors(path).tensors) == fingerprint(tensors); });
}

void verify_written(const fs::path& path, std::string_view bytes) {
  require_read_back(path, [&] { return as_text(MappedFile(path).bytes()) == bytes; });
}

PlannedTensor planned(const at::Tensor& values, Precision dtype) {
  return {values.sizes().vec(), dtype_of(dtype), [values] { return values; }};
}

PlannedTensor planned(const StoredTensor& stored, std::optional<Precision> dtype) {
  Precision own = stored.dtype == "BF16" ? Precision::bf16 : Precision::fp16;
  if (stored.dtype == "F32" || stored.dtype == "F64") own = Precision::fp32;
  return {stored.shape, dtype_of(dtype.value_or(own)), [stored] {
            at::Tensor values = view_of(stored).clone(at::MemoryFormat::Contiguous);
            if (stored.file) stored.file->evict(stored.bytes);
            return values;
          }};
}

std::int64_t planned_bytes(const PlannedTensors& tensors) {
  std::int64_t bytes = 0;
  for (const auto& [name, tensor] : tensors) {
    bytes += c10::multiply_integers(tensor.shape) * static_cast<std::int64_t>(at::elementSize(tensor.dtype));
  }
  return bytes;
}

void write_planned(const fs::path& path, const PlannedTensors& tensors, Metadata metadata,
                   const std::string& remedy) {
  const c10::NoGradGuard no_grad;
  const auto stored = [](const at::Tensor& tensor) { return stored_view_of({{"", tensor}}).at(""); };
  metadata["format"] = "pt";
  TensorFile layout{.metadata = std::move(metadata)};
  for (const auto& [name, tensor] : tensors) {
    layout.tensors[name] = {stored(at::empty({0}, tensor.dtype)).dtype, tensor.shape};
  }
  at::Tensor held;
  const std::string written = stream_safetensors(path, layout, [&](const std::string& name) {
    const PlannedTensor& tensor = tensors.at(name);
    held.reset();
    held = tensor.values().detach().cpu().to(tensor.dtype).contiguous();
    require_finite_tensor(name, held, path, remedy);
    return stored(held).bytes;
  });
  require_read_back(path, [&] { return fingerprint(read_safetensors(path).tensors) == written; });
}

void require_replaceable(const fs::path& path, const FolderPlan& plan) {
  std::error_code absent;
  if (fs::exists(path, absent) && !fs::is_directory(path, absent)) {
    throw InputError(path.string(), ": is a file, where a folder is to be written. Choose another name.");
  }
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(path, absent)) {
    const std::string name = entry.path().lexically_relative(path).string();
    if (entry.is_directory() || name.ends_with(".DS_Store") || plan.texts.contains(name) ||
        plan.writers.contains(name)) {
      continue;
    }
    throw InputError(path.string(), ": holds ", name, ", which is no part of an export and would be lost. ",
                     "Move it, or choose another name.");
  }
}

void write_export_folder(const fs::path& path, const FolderPlan& plan) {
  require_replaceable(path, plan);
  replace_folder(path, [&](const fs::path& folder) {
    for (const auto& [name, text] : plan.texts) {
      write_atomically(folder / name, text);
      verify_written(folder / name, text);
    }
    for (const auto& [name, write] : plan.writers) write(folder / name);
  });
}

Metadata result_metadata(const OutputSettings& output, std::int64_t step) {
  return {{"modelspec.title", output.name}, {"modelspec.date", utc_date()}, {"halftune.step", concat(step)}};
}

std::string utc_date() {
  const std::time_t now = std::time(nullptr);
  std::tm utc{};
  ::gmtime_r(&now, &utc);
  return concat(std::put_time(&utc, "%Y-%m-%dT%H:%M:%S"));
}

}  // namespace halftune
