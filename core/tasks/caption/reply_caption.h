#pragma once

#include <string>

namespace halftune {

// One line, without the model's thoughts, its talk of "this image", its repeats, or a sentence that was cut
// off. It may be empty.
std::string caption_of_reply(std::string reply, bool was_cut_off);

}  // namespace halftune
