// Shows test_edges.py our Canny edges. Usage: edges-probe PICTURE LOW HIGH OUT

#include <iostream>
#include <string>

#include "base/error.h"
#include "data/images/control.h"

int main(int count, char** arguments) try {
  using namespace halftune;
  if (count != 5) throw InputError("Usage: edges-probe PICTURE LOW HIGH OUT");
  const Image image = load_image(arguments[1], image_size(arguments[1]));
  save_png(canny_edges(image, std::stoll(arguments[2]), std::stoll(arguments[3])), arguments[4]);
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
