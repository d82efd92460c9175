#include "tasks/caption/captioner.h"

#include <ATen/ATen.h>

#include "base/bounded_json.h"
#include "data/images/image_facts.h"
#include "formats/model_layout.h"

namespace halftune {

std::unique_ptr<Captioner> open_captioner(const fs::path& folder, const CaptionerOptions& options) {
  std::error_code unknown;
  if (!fs::exists(folder, unknown))
    throw InputError(folder.string(), ": there is no such folder. Check the path.");
  const nlohmann::json config = json_if_present(folder / "config.json");
  const nlohmann::json type = config.value("model_type", config.value("architecture", nlohmann::json()));
  if (type == "idefics3" || type == "smolvlm") return open_smolvlm(folder, options);
  if (type == "qwen3_vl") return open_qwen3_vl(folder, options);
  if (type.dump().starts_with("\"vit_")) return open_tagger(folder, options);
  throw InputError(folder.string(), ": is ",
                   type.is_null() ? "no model's folder" : concat("a model of the type ", type.dump()),
                   ". A captioner must be the folder of a Qwen3-VL, a SmolVLM or a WD ViT tagger, with its ",
                   "config.json.");
}

Weights captioner_weights(const StoredVision& tower, const TensorTable& tensors,
                          const CaptionerOptions& options) {
  const std::string& stored = tower.tensors.at("patch_embed.proj.weight").dtype;
  const Precision half = stored != "F16" && options.has_bf16 ? Precision::bf16 : Precision::fp16;
  const Precision precision = options.precision.value_or(stored == "F32" ? Precision::fp32 : half);
  const std::string component = "captioner";
  return {component, fetch_stored(tower.origin, tensors),
          PrecisionPlan::uniform({component}, precision, "as stored"), options.device};
}

Image load_stretched(const ImageToCaption& image, const std::function<Size(Size)>& fitted) {
  const Size size = fitted(image.cutout.size_from(image_facts(image.path).size));
  return load_image(image.path, size, {size}, image.cutout);
}

at::Tensor captioner_pixels(const Image& image) {
  const at::Tensor bytes =
      at::tensor(at::ArrayRef(image.rgb)).view({1, image.size.height, image.size.width, 3});
  return bytes.to(at::kFloat).div_(127.5).sub_(1).permute({0, 3, 1, 2});
}

void refuse_overflowing_captioner() {
  throw RunError(
      "The captioner's output is not finite. Its weights may be damaged, or too large for fp16, ",
      "which is all that a GPU older than the RTX 30 series has. Use another captioner, or the CPU.");
}

}  // namespace halftune
