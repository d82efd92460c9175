#include "families/random_model.h"
#include "nn/noise.h"
#include "tests/support/tensors.h"

namespace halftune {
namespace {

TEST(Ddpm, HasThePublishedEnds) {
  const auto schedule = make_ddpm(Prediction::epsilon, false);
  EXPECT_NEAR(schedule->sigma(0), 0.0291672, 1e-7);
  EXPECT_NEAR(schedule->sigma(999), 14.614641, 1e-6);
  // The Karras sampler finds its timesteps from their sigmas.
  std::vector<double> asked;
  schedule->sample({Sampler::dpmpp_2m_karras, 2}, {1}, [&](const at::Tensor& noisy, double timestep, double) {
    asked.push_back(timestep);
    return noisy;
  });
  EXPECT_EQ(asked, (std::vector<double>{999, 0}));
}

TEST(Ddpm, MinSnrIsFiniteAtZeroTerminalSnr) {
  const auto schedule = make_ddpm(Prediction::v, true);
  const at::Tensor clean = normal_noise({8}, 1);
  const at::Tensor noise = normal_noise({8}, 2);
  EXPECT_EQ(schedule->loss_weight(999, 5), 0);
  EXPECT_TRUE(schedule->noisy(clean, noise, 999).equal(noise));
  EXPECT_TRUE(schedule->target(clean, noise, 999).equal(-clean));
}

TEST(SizeIds, PutHeightFirst) {
  const Size photo{2000, 1500};
  const Size bucket{1152, 896};
  EXPECT_TRUE(all_random_models()
                  .front()
                  .images->placement(photo, central_crop(photo, bucket), bucket)
                  .at("size_ids")[0]
                  .equal(at::tensor({1500.F, 2000.F, 0.F, 21.F, 896.F, 1152.F})));
}

TEST(TiledDecode, StaysCloseToTheWholeAndCoversEveryPixel) {
  const VaeConfig config{.channels = {8, 16}, .resnets = 1, .groups = 2, .latent_scale = 1};
  const DecodeLatents decoder = load_vae_decoder(
      Weights("vae", fetch_random(1), PrecisionPlan::uniform({"vae"}, Precision::fp32, ""), at::kCPU),
      config);
  const at::Tensor latents = normal_noise({1, 4, 70, 45}, 2);
  const at::Tensor whole = decoder(latents);
  EXPECT_LT(relative_error(decode_tiled(decoder, latents, 70, 2), whole), 1e-6);
  // Each tile is normalised by its own statistics.
  EXPECT_LT(relative_error(decode_tiled(decoder, latents, 32, 2), whole), 0.1);
}

}  // namespace
}  // namespace halftune
