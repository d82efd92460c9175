#pragma once

namespace halftune {

// Call it before any other use of libvips. Throws RunError.
void start_vips();

}  // namespace halftune
