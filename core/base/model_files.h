#pragma once

#include <filesystem>
#include <string_view>

// The files of a PEFT folder. They are here because the layers beside formats/ must recognise one too.
namespace halftune {

inline constexpr const char* peft_config_name = "adapter_config.json";
inline constexpr const char* diffusers_lora_name = "pytorch_lora_weights.safetensors";
inline constexpr const char* peft_weights_name = "adapter_model.safetensors";

// Where Git LFS is not installed, git clone leaves pointers in place of large files. Throws InputError, which
// says how to get the file, if `bytes`, the file's content or its start, are one.
void refuse_lfs_pointer(const std::filesystem::path& path, std::string_view bytes);

// The same for a file that has not been read. One that cannot be read passes.
void refuse_lfs_pointer(const std::filesystem::path& path);

}  // namespace halftune
