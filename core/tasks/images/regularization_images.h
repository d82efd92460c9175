#pragma once

#include "run/channel.h"
#include "tasks/images/model_loader.h"

namespace halftune {

// How many the dataset's folder lacks of dataset.generate.
std::int64_t missing_regularization_images(const DatasetSettings& dataset);

// Fills those datasets' folders with the base model's images, sampled as previews are. A stop loses none of
// them.
void draw_regularization_images(const Settings& settings, const std::vector<std::size_t>& datasets,
                                const ModelLoader& loader, Channel& channel);

}  // namespace halftune
