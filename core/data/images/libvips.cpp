#include "data/images/libvips.h"

#include <mutex>
#include <vips/vips8>

#include "base/error.h"

namespace halftune {

void start_vips() {
  static std::once_flag started;
  std::call_once(started, [] {
    constexpr auto chatter = static_cast<GLogLevelFlags>(  // NOLINT(*EnumCastOutOfRange): a set of flags
        G_LOG_LEVEL_WARNING | G_LOG_LEVEL_MESSAGE | G_LOG_LEVEL_INFO);
    g_log_set_handler("VIPS", chatter, [](const gchar*, GLogLevelFlags, const gchar*, gpointer) {}, nullptr);
    if (VIPS_INIT("halftune") != 0) {
      throw RunError("libvips did not start: ", trim(vips_error_buffer()), ". Install it again.");
    }
    vips_cache_set_max(0);
    // With more workers, libvips 8.14 can lose an error in the last rows and pass a truncated file as whole.
    vips_concurrency_set(1);
    // A short list also keeps ImageMagick, which may install signal handlers, from ever starting.
    vips_operation_block_set("VipsForeignLoad", TRUE);
    for (const char* format : {"Jpeg", "Png", "Webp", "Heif", "Jxl", "Tiff", "Nsgif"}) {
      vips_operation_block_set(concat("VipsForeignLoad", format).c_str(), FALSE);
    }
  });
}

}  // namespace halftune
