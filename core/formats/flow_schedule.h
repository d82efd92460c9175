#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

namespace halftune {

// A shift s takes sigma to s * sigma / (1 + (s - 1) * sigma). Its logarithm, mu, is linear in an image's
// tokens.
struct FlowShift {
  double first_mu = 0;
  double last_mu = 0;
  double last_tokens = 4096;
  double first_tokens = 256;

  static FlowShift of(double shift) { return {std::log(shift), std::log(shift)}; }
  double mu(double tokens) const {
    return std::lerp(first_mu, last_mu, (tokens - first_tokens) / (last_tokens - first_tokens));
  }
};

struct FlowSchedule {
  FlowShift shift;                                          // of sampling
  double (*own_mu)(double tokens, double steps) = nullptr;  // replaces it
  double terminal = 0;                                      // above 0: the sigmas are stretched to end there
  std::vector<double> sigmas;  // that a distilled model was made for, in place of evenly spaced ones
  FlowShift training_shift;
};

}  // namespace halftune
