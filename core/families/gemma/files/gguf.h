#pragma once

#include "families/decoder/files/gguf_architecture.h"

namespace halftune::gemma {

GgufArchitecture gemma3_gguf();
GgufArchitecture gemma4_gguf();

}  // namespace halftune::gemma
