#include "results/contact_sheet.h"

#include <algorithm>
#include <array>
#include <memory>
#include <vips/vips8>

#include "base/error.h"
#include "data/images/libvips.h"

namespace halftune {
namespace {

using Colour = std::array<int, 3>;
using GlibText = std::unique_ptr<char, decltype(&g_free)>;

constexpr std::uint8_t paper = 255;
constexpr Colour ink{24, 26, 32};
constexpr Colour faint_ink{96, 100, 112};
constexpr std::int64_t least_cell_side = 192;
constexpr std::int64_t most_sheet_side = 12'000;
constexpr std::int64_t most_heading_lines = 6;

// How much of each pixel a text covers.
struct Lettering {
  Size size;
  std::vector<std::uint8_t> cover;
};

// `width` 0 never wraps. Its top is that of the line, whichever letters there are.
Lettering lettering(const std::string& text, const char* weight, std::int64_t pixels,
                    std::int64_t width) try {
  if (trim(text).empty()) return {};
  start_vips();
  const GlibText valid(g_utf8_make_valid(text.c_str(), -1), g_free);
  const GlibText plain(g_markup_escape_text(valid.get(), -1), g_free);
  const vips::VImage mask =
      vips::VImage::text(plain.get(), vips::VImage::option()
                                          ->set("font", concat("sans ", weight, " ", pixels).c_str())
                                          ->set("dpi", 72)
                                          ->set("width", static_cast<int>(width)));
  const std::int64_t above = std::max(0, mask.yoffset());
  Lettering made{{mask.width(), above + mask.height()}};
  const auto* first = static_cast<const std::uint8_t*>(mask.data());
  made.cover.resize(above * mask.width());
  made.cover.insert(made.cover.end(), first, first + std::int64_t{mask.width()} * mask.height());
  return made;
} catch (const vips::VError& error) {
  throw RunError("The sheet's labels cannot be drawn: ", trim(error.what()),
                 ". Install a font, such as fonts-dejavu-core.");
}

Lettering heading(const std::string& text, const char* weight, std::int64_t pixels, std::int64_t width) {
  constexpr std::size_t longest = 2000;
  Lettering made = lettering(replace_all(text.substr(0, longest), "\n", " "), weight, pixels, width);
  made.size.height = std::min(made.size.height, most_heading_lines * pixels * 6 / 5);
  return made;
}

void write_on(Image& page, const Lettering& text, std::int64_t left, std::int64_t top, const Colour& colour) {
  for (std::int64_t y = 0; y < std::min(text.size.height, page.size.height - top); ++y) {
    for (std::int64_t x = 0; x < std::min(text.size.width, page.size.width - left); ++x) {
      const int cover = text.cover[y * text.size.width + x];
      std::uint8_t* pixel = &page.rgb[3 * ((top + y) * page.size.width + left + x)];
      for (const int part : colour)
        *pixel++ = static_cast<std::uint8_t>(paper - (paper - part) * cover / 255);
    }
  }
}

void paste_on(Image& page, const Image& image, std::int64_t left, std::int64_t top, std::int64_t repeats) {
  for (std::int64_t y = 0; y < image.size.height * repeats; ++y) {
    for (std::int64_t x = 0; x < image.size.width * repeats; ++x) {
      std::copy_n(&image.rgb[3 * (y / repeats * image.size.width + x / repeats)], 3,
                  &page.rgb[3 * ((top + y) * page.size.width + left + x)]);
    }
  }
}

Size size_to_load(const Sheet& sheet) {
  const auto [width, height] = sheet.image_size;
  const std::int64_t longest = std::max(width * std::ssize(sheet.columns), height * std::ssize(sheet.rows));
  if (longest <= most_sheet_side) return sheet.image_size;
  return {std::max<std::int64_t>(1, width * most_sheet_side / longest),
          std::max<std::int64_t>(1, height * most_sheet_side / longest)};
}

}  // namespace

Image contact_sheet(const Sheet& sheet) {
  const Size loaded = size_to_load(sheet);
  const std::int64_t repeats =
      loaded == sheet.image_size ? std::max<std::int64_t>(1, least_cell_side / loaded.width) : 1;
  const Size cell{loaded.width * repeats, loaded.height * repeats};
  const std::int64_t letter = std::clamp<std::int64_t>(cell.width / 12, 11, 72);
  const std::int64_t seam = std::max<std::int64_t>(4, letter / 4);

  std::vector<Lettering> row_labels;
  std::int64_t left = letter;
  for (const std::string& label : sheet.rows) {
    const Size size = row_labels.emplace_back(lettering(label, "", letter, 0)).size;
    if (size.width > 0) left = std::max(left, size.width + 2 * letter);
  }
  const std::int64_t table_width = std::ssize(sheet.columns) * (cell.width + seam) - seam;
  const std::int64_t width = std::max(left + table_width, 30 * letter) + letter;
  const Lettering title = heading(sheet.title, "Bold", letter * 9 / 8, width - 2 * letter);
  const Lettering subtitle = heading(sheet.subtitle, "", letter * 7 / 8, width - 2 * letter);
  const std::int64_t subtitle_top = letter + title.size.height + seam;
  const std::int64_t labels_top = subtitle_top + subtitle.size.height + letter;
  const std::int64_t top = labels_top + letter * 3 / 2;

  Image page{{width, top + std::ssize(sheet.rows) * (cell.height + seam) - seam + letter}};
  page.rgb.assign(3 * page.size.width * page.size.height, paper);
  write_on(page, title, letter, letter, ink);
  write_on(page, subtitle, letter, subtitle_top, faint_ink);
  for (std::int64_t column = 0; column < std::ssize(sheet.columns); ++column) {
    const std::int64_t x = left + column * (cell.width + seam);
    const Lettering label = lettering(sheet.columns[column], "", letter, 0);
    write_on(page, label, x + std::max<std::int64_t>(0, cell.width - label.size.width) / 2, labels_top, ink);
    for (std::int64_t row = 0; row < std::ssize(sheet.rows); ++row)
      paste_on(page, sheet.load(row, column, loaded), x, top + row * (cell.height + seam), repeats);
  }
  for (std::int64_t y = top; const Lettering& label : row_labels) {
    write_on(page, label, letter, y + std::max<std::int64_t>(0, cell.height - label.size.height) / 2, ink);
    y += cell.height + seam;
  }
  return page;
}

}  // namespace halftune
