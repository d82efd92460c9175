#include "formats/model_config.h"

#include "base/strings.h"

namespace halftune {

std::string VaeConfig::options() const {
  std::string text = concat(groups, " ", std::hexfloat, latent_scale);
  for (const auto* values : {&latent_means, &latent_deviations}) {
    for (const double value : *values) text += concat(" ", std::hexfloat, value);
  }
  for (const bool halves : halves_time) text += concat(" ", halves);
  return text;
}

VaeConfig standard_vae(VaeKind kind) {
  VaeConfig config{.channels = {128, 256, 512, 512}, .kind = kind};
  switch (kind) {
    case VaeKind::kl:
      config.latent_scale = 0.18215;
      break;
    case VaeKind::kl_shifted:
      config.latent_channels = 16;
      config.latent_scale = 0.3611;
      config.latent_means.assign(16, 0.1159);
      break;
    case VaeKind::kl_patched:
      config.latent_channels = 128;
      break;
    case VaeKind::wan:
      config.channels = {96, 192, 384, 384};
      config.latent_channels = 16;
      config.latent_means = {-0.7571, -0.7089, -0.9113, 0.1075,  -0.1745, 0.9653,  -0.1517, 1.5508,
                             0.4134,  -0.0715, 0.5517,  -0.3632, -0.1922, -0.9497, 0.2503,  -0.2921};
      config.latent_deviations = {2.8184, 1.4541, 2.3275, 2.6558, 1.2196, 1.7708, 2.6052, 2.0743,
                                  3.2687, 2.1526, 2.8652, 1.5579, 1.6382, 1.1253, 2.8251, 1.916};
      break;
    case VaeKind::wan_rgba:
      config.channels = {96, 192, 384, 768, 768};
      config.decoder_channels = {144, 288, 576, 1152, 1152};
      config.halves_time = {false, true, true, true};
      config.latent_channels = 64;
      config.latent_means = {
          0.5126,  0.7721,  -0.0631, 1.3506,  -0.7855, -2.1025, -0.3458, 1.3722,  1.8873,  -1.7177, -0.651,
          0.2732,  0.7562,  -0.6163, -1.0277, 3.8363,  2.021,   0.0472,  0.932,   2.0087,  2.4954,  -0.1391,
          -1.4249, 1.8464,  -0.5236, 1.2826,  3.7046,  -1.3035, 2.7286,  -1.4518, -1.9036, -1.9955, -0.0342,
          -1.0265, -0.7636, 3.0555,  0.0746,  -3.0751, -0.1076, 1.7376,  -1.0914, -1.9435, -0.2784, -1.368,
          0.4809,  -0.4433, 0.3764,  0.5729,  -2.0595, 1.096,   -1.326,  -2.0211, -5.0179, 0.5275,  4.0162,
          1.8505,  0.3026,  1.9373,  1.4937,  0.2632,  0.5547,  -1.7121, -0.1562, 0.0304};
      config.latent_deviations = {
          3.2001, 3.2936, 3.4321, 3.0091, 3.1061, 4.0379, 4.0705, 3.791,  3.0785, 3.65,   3.9308,
          3.0904, 2.8778, 3.7675, 3.732,  5.0756, 3.2864, 4.0397, 3.1317, 4.0443, 2.9249, 3.9454,
          3.0988, 4.2489, 3.4896, 3.8513, 3.9323, 3.4719, 3.7498, 4.283,  3.5694, 4.2467, 3.9037,
          3.2947, 5.077,  3.5075, 3.27,   3.4767, 2.8063, 5.1125, 3.5327, 4.7833, 3.1286, 4.1819,
          3.8527, 3.8312, 3.5605, 4.3875, 3.9624, 4.0168, 3.5643, 4.055,  5.5614, 4.2963, 4.408,
          3.4959, 3.8747, 3.7608, 3.5735, 3.149,  3.7662, 3.6746, 3.4563, 3.8161};
      break;
  }
  return config;
}

VaeConfig small_vae(VaeKind kind) {
  VaeConfig config = standard_vae(kind);
  for (std::int64_t& channels : config.channels) channels /= config.is_wan() ? 12 : 8;
  config.decoder_channels.clear();
  config.resnets = 1;
  config.groups = 4;
  return config;
}

}  // namespace halftune
