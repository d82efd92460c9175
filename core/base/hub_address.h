#pragma once

#include <string>
#include <string_view>

namespace halftune {

// With a scheme, or on Hugging Face's own site.
bool is_web_address(std::string_view text);

// The id of the model that an address on Hugging Face shows. Throws InputError for any other address.
std::string hub_id_at(std::string_view address);

}  // namespace halftune
