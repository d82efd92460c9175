#include "formats/weight_files.h"

#include <array>
#include <utility>

#include "base/bounded_json.h"
#include "base/hub_id.h"
#include "formats/model_layouts.h"

namespace halftune {

std::vector<std::string> weight_file_names(ComponentKind kind) {
  // The fp16 variant can be used straight from its mapping, except by the VAE, which runs in fp32.
  std::array variants = {".fp16", "", ".bf16"};
  if (kind == ComponentKind::vae) std::swap(variants[0], variants[1]);
  const bool clip = kind == ComponentKind::text_encoder;
  std::vector<std::string> names;
  for (const auto& [stem, extension] : {std::pair{clip ? "model" : "diffusion_pytorch_model", ".safetensors"},
                                        {clip ? "pytorch_model" : "diffusion_pytorch_model", ".bin"}}) {
    for (const std::string variant : variants) {
      names.push_back(concat(stem, variant, extension));
      names.push_back(concat(stem, extension, ".index", variant, ".json"));
      if (!variant.empty()) names.push_back(concat(stem, variant, extension, ".index.json"));
    }
  }
  return names;
}

std::set<std::string> shard_names(const fs::path& index) {
  const nlohmann::json listing = read_json(index);
  return blaming(index, [&] {
    std::set<std::string> names;
    for (const auto& name : listing.at("weight_map")) {
      const std::string shard = fs::path(name.get<std::string>()).filename().string();
      if (!has_weights_extension(shard))
        throw InputError("names a shard that is not weights. Download it again.");
      names.insert(shard);
    }
    return names;
  });
}

}  // namespace halftune
