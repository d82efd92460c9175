#pragma once

#include "tasks/forecast/memory_fit.h"

namespace halftune {

// For a job that is over the limit: the changes of settings under which it is forecast to fit, in sentences.
std::string memory_remedies(const Job& job, const RunPlan& plan, const Adapter& adapter,
                            const MemoryLimit& limit, bool resumes);

// For a run that ran out of memory although it was forecast to fit, so that no forecast can be trusted.
std::string remedies_for_shortage(const Job& job, at::Device device);

}  // namespace halftune
