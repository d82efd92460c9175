#pragma once

#include <functional>
#include <map>
#include <memory>

#include "nn/ops/products.h"

// A layer's low-rank updates, in the form in which its product multiplies by them.
namespace halftune {

// Updates of one scale, to different rows, as one: their down matrices are stacked, and their up matrices lie
// on a diagonal. Autograd does not see its matrices.
struct JoinedUpdate : LowRankUpdate {
  struct Part {
    std::size_t index;  // among the layer's updates
    std::int64_t first_row, rows;
    std::int64_t first_rank, rank;
  };

  // Of the up matrix. Zeros pad the ranks of a copy to whole packs, which a library needs for its speed.
  std::int64_t rows() const { return parts.back().first_row + parts.back().rows; }
  std::int64_t rank() const;

  std::vector<Part> parts;
  bool trains = false;
  bool is_copy = false;  // or else it is one update, with its own matrices
};

// Keeps the half-precision copies that the fast path makes of LoRAs, for as long as their values stay as they
// are: a part of a step, a preview or a generated text.
class HalfCopies {
 public:
  struct Recipe {
    JoinedUpdate layout;
    std::vector<LowRankUpdate> sources;  // one for each part
    at::ScalarType dtype;
  };
  using Key = std::vector<std::intptr_t>;
  using Recipes = std::map<Key, Recipe>;
  using Matrices = std::pair<at::Tensor, at::Tensor>;  // down and up

  // It makes at once, with a few launches, those that an earlier one was asked for, and adds any others.
  explicit HalfCopies(std::shared_ptr<Recipes> known = std::make_shared<Recipes>());

  const Matrices& of(Recipe recipe);
  // Whatever else an adapter's tensor decides alone, on any device. It is made once, without gradients.
  const at::Tensor& derived_from(const at::Tensor& source, const std::function<at::Tensor()>& make);

 private:
  std::shared_ptr<Recipes> known_;
  std::map<Key, Matrices> made_;
  std::map<std::intptr_t, std::pair<at::Tensor, at::Tensor>> derived_;  // each with its source
};

// For a product with that input. A trace gets no copies, but counts them as weights.
std::vector<JoinedUpdate> joined_updates(const std::vector<LowRankUpdate>& updates, const at::Tensor& input,
                                         HalfCopies* copies);

}  // namespace halftune
