#include "families/flow/random_models.h"

#include "formats/text_encoder_file.h"

namespace halftune::flow {
namespace {

Parts parts_of(const FamilySpec& family, const TransformerConfig& transformer, const VaeConfig& vae,
               std::int64_t text_blocks) {
  const Description& description = *family.flow;
  return {family.flow, transformer,
          text_encoder_config(transformer.text_width, text_blocks, description.text_encoder.rope_theta()),
          vae, description.base_schedule};
}

BlockSizes two_heads_of(const BlockSizes& real) {
  return {2 * real.head_width, real.head_width, 3 * real.head_width,
          real.key_width > 0 ? real.head_width : 0};
}

}  // namespace

RandomModel full_size_model(const std::string& family, MakeModel make_model,
                            std::vector<MemoryPromise> promises) {
  const FamilySpec& spec = family_named(family);
  const TransformerConfig& config = spec.flow->standard;
  const std::int64_t last = config.taps.back();
  const std::int64_t text_blocks = last > 0 ? last : spec.flow->text_encoder.blocks + 1 + last;
  return {spec.title + " at 1024 px", family, 1024, std::move(promises),
          make_model(parts_of(spec, config, standard_vae(spec.flow->vae_kind), text_blocks))};
}

RandomModel small_model(const std::string& family, MakeModel make_model) {
  const FamilySpec& spec = family_named(family);
  TransformerConfig config = spec.flow->standard;
  config.block = two_heads_of(config.block);
  config.text_block = two_heads_of(config.text_block);
  config.text_width = std::max<std::int64_t>(config.text_block.width, 64);
  for (auto* depths : {&config.depths, &config.text_depths}) std::ranges::fill(*depths, 2);
  config.taps = config.taps.size() == 1 ? std::vector<std::int64_t>{2} : std::vector<std::int64_t>{1, 2};
  config.vocabulary = std::min<std::int64_t>(config.vocabulary, 1000);
  Parts parts = parts_of(spec, config, small_vae(spec.flow->vae_kind), 2);
  Description description = *spec.flow;
  description.prompt.pad_multiple = std::min<std::int64_t>(description.prompt.pad_multiple, 32);
  parts.description = std::make_shared<const Description>(std::move(description));
  return {"a small " + spec.title, family, 0, {}, make_model(std::move(parts))};
}

}  // namespace halftune::flow
