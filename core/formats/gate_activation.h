#pragma once

namespace halftune {

// What a gate goes through before it multiplies its value.
enum class GateActivation { silu, gelu, gelu_tanh, sigmoid };

}  // namespace halftune
