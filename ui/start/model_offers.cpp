#include "ui/start/model_offers.h"

#include "base/bounded_json.h"

namespace halftune {

std::vector<ModelOffer> models_that_fit(const Machine& machine) {
  const std::vector<Fit> ways = machine.gpu.empty()
                                    ? std::vector{Fit::cpu}
                                    : std::vector{Fit::half, Fit::int8, Fit::nf4, Fit::offloaded};
  std::vector<ModelOffer> offers;
  const nlohmann::json file = read_json(resource_path("studio/models.json"));
  for (const auto& model : file.at("models")) {
    const nlohmann::json& needs = model.at("needs_gib");
    const auto best = std::ranges::find_if(ways, [&](Fit way) {
      return needs.contains(name_of(way)) &&
             needs.at(name_of(way)).get<double>() * 0x1p30 <= static_cast<double>(machine.aim);
    });
    if (best == ways.end()) continue;
    const FamilySpec& family = family_named(model.at("family").get<std::string>());
    offers.push_back({&family, model.value("title", family.title), model.value("id", family.base_model),
                      model.at("download_gib").get<double>(), *best, needs.at(name_of(*best)).get<double>()});
  }
  // The slow ones last.
  std::ranges::stable_sort(offers, {}, [](const ModelOffer& offer) { return offer.fit == Fit::offloaded; });
  return offers;
}

}  // namespace halftune
