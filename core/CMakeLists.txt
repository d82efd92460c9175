halftune_module(base)

if(NOT HALFTUNE_GPU_CHECK_ONLY)
  target_link_libraries(halftune_base PRIVATE OpenSSL::Crypto)
  halftune_module(project LINKS halftune_base PkgConfig::toml fmt::fmt)
  halftune_module(text LINKS halftune_base PkgConfig::pcre2 PkgConfig::utf8proc)
  halftune_module(data LINKS halftune_base halftune_text PkgConfig::vips)
endif()
