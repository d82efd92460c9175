#pragma once

#include "nn/cuda/rows.h"

namespace halftune::cuda {

// A pass is three launches: sums by channel, statistics by group, and then a thread for each pack.
struct GroupNormArguments {
  ChannelSums by_channel;
  Rows map;
  Rows for_output;  // absent in the forward pass
  Rows result;      // the output, or the map's gradient
  // These have one row of channels for each example. The offset may be absent.
  Rows offset, weight, bias;
  Rows centre, factor;  // (map - centre) * factor has its group's mean at 0, and its deviation at 1
  Rows mean, along;     // of that unit's gradient, and of their product
  int group_size;
  Index packs;
  float epsilon;
  bool silu;
};

}  // namespace halftune::cuda
