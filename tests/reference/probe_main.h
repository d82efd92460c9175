#pragma once

#include <nlohmann/json.hpp>

#include <iostream>

#include "base/error.h"
#include "base/process.h"
#include "device/device.h"
#include "nn/tensor_io.h"
#include "project/settings.h"

namespace halftune {

// "precision" is that of the arithmetic. "base" may quantise the model.
inline PrecisionSettings requested_precision(const nlohmann::json& request) {
  const std::string floating = request.value("precision", "fp32");
  return {.base = parse_choice<BasePrecision>(request.value("base", floating)),
          .compute = parse_choice<Precision>(floating),
          .matmul = parse_choice<Matmul>(request.value("matmul", "half")).value()};
}

// Reads a JSON request and a file of tensors, and writes the answer's tensors.
inline int run_probe(int argc, char** argv,
                     NamedTensors (*answer)(const nlohmann::json&, const NamedTensors&)) {
  try {
    if (argc != 4) throw RunError("usage: ", argv[0], " REQUEST INPUTS OUTPUTS");
    start_tensor_runtime();
    NamedTensors inputs;
    for (const auto& [name, stored] : read_safetensors(argv[2]).tensors) inputs[name] = view_of(stored);
    const NamedTensors outputs = on_host(answer(nlohmann::json::parse(read_file(argv[1])), inputs));
    write_safetensors(argv[3], {stored_view_of(outputs)});
    exit_at_once(0);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    exit_at_once(1);
  }
}

}  // namespace halftune
