#pragma once

#include <ATen/core/Tensor.h>

namespace halftune {

// As attention_product, where so many keys and values of zeros follow these. They still draw attention.
at::Tensor attention_with_zero_keys(const at::Tensor& query, const at::Tensor& key, const at::Tensor& value,
                                    std::int64_t heads, std::int64_t zero_keys);

}  // namespace halftune
