#pragma once

#include <nlohmann/json.hpp>

#include <set>

#include "base/choices.h"
#include "nn/pass.h"

// A kind of adapter is one file here, a name in AdapterType, and a line in adapter_kinds().
namespace halftune {

class AdapterKind;

struct RowRange {
  std::int64_t first = 0;
  std::int64_t count = 0;
};
using RowRanges = std::vector<RowRange>;

// One range after another.
at::Tensor taken_rows(const at::Tensor& tensor, const RowRanges& ranges, std::int64_t axis = 0);

// What a file of LoRAs calls the layer that a module is, or that it is some rows of.
struct LoraName {
  std::string name;
  std::int64_t first_row = 0;
  std::int64_t fused_rows = 0;    // of a layer that holds other modules too
  std::int64_t swapped_rows = 0;  // of one that has its halves in the other order
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoraName, name, first_row, fused_rows, swapped_rows)

// The update to one layer. Its tensors go by their kind's own names, which tell the kind.
struct AdapterModule final : LayerUpdate {
  AdapterModule(NamedTensors own_tensors, double own_alpha);

  const at::Tensor& operator[](const std::string& name) const { return tensors.at(name); }
  std::int64_t rank() const;
  bool has_rank() const;
  double scale() const { return alpha / static_cast<double>(rank()); }

  at::Tensor apply(const LayerProduct& layer, const at::Tensor& input, const Pass& pass) const override;
  LowRankUpdate low_rank(const Pass& pass) const override;

  const AdapterKind* kind;
  NamedTensors tensors;
  double alpha;
  RowRanges rows;  // unless empty, its tensors make a larger update, and it is only these rows of that
};

using AdapterModules = std::map<std::string, AdapterModule>;  // by module path

// A layer that is to be trained, and how.
struct NewModule {
  Shape shape;  // of its weight
  std::int64_t rank = 0;
  double alpha = 0;
  at::Generator generator;             // undefined: only the shapes are wanted
  std::function<at::Tensor()> weight;  // its values
  std::optional<std::int64_t> factor;
  bool is_table = false;  // of embeddings
  bool for_peft = false;  // which shapes some kinds otherwise than LyCORIS does

  std::int64_t inputs() const { return c10::multiply_integers(at::IntArrayRef(shape).slice(1)); }

  // First values. The uniform ones are those of a new torch.nn.Linear.
  at::Tensor zeros(const Shape& sizes) const;
  at::Tensor uniform(const Shape& sizes) const;
  at::Tensor normal(const Shape& sizes, double deviation) const;
};

// How a file's key for one of a kind's tensors ends.
struct AdapterKey {
  std::string tensor;
  std::string ending;
  std::set<ExportFormat> written_in;  // empty: only read
  bool of_table = false;
  bool transposed = false;
};

struct ModuleExport {
  ExportFormat format = ExportFormat::kohya;
  at::ScalarType dtype = at::kFloat;
  double factor = 1;      // of the update, where the file cannot state the module's own alpha
  std::int64_t rank = 0;  // if not 0, zeros pad the module to it
  bool is_table = false;
};

class AdapterKind {
 public:
  struct Spec {
    AdapterType type = AdapterType::lora;
    std::vector<std::set<std::string>> layouts;  // the tensors that make up a module
    std::vector<AdapterKey> keys;
    std::set<std::string> scaled;  // one of each layout, in which a factor of the update can be put
    std::set<std::string> faster;  // under LoRA+
    std::set<std::string> exact;   // exported in fp32, since they scale the whole weight
    // Pairs that are multiplied. The first has the weight's rows, and a column for each row of the second.
    std::vector<std::pair<std::string, std::string>> products;
    bool stacks = false;  // whether the modules of a fused layer's slices make one, exactly
  };

  explicit AdapterKind(Spec own_spec) : spec(std::move(own_spec)) {}
  virtual ~AdapterKind() = default;

  // Tensors that change nothing yet.
  virtual NamedTensors create(const NewModule& layer) const = 0;
  // Those of a module from a file, in a form that can be trained and exported.
  virtual NamedTensors continued(const AdapterModule& module, const NewModule& /*layer*/) const {
    return module.tensors;
  }
  // That its tensors must have on a weight of that shape.
  virtual std::map<std::string, Shape> shapes(const AdapterModule& module, const Shape& weight) const = 0;

  virtual std::int64_t rank(const AdapterModule& module) const = 0;
  // False if its tensors are whole matrices. The rank is then the least that makes them so.
  virtual bool has_rank(const AdapterModule& /*module*/) const { return true; }

  // As in LayerUpdate. It keeps nothing of the weight's size, and never waits for the device.
  virtual at::Tensor apply(const AdapterModule& module, const LayerProduct& layer, const at::Tensor& input,
                           const Pass& pass) const = 0;
  virtual LowRankUpdate low_rank(const AdapterModule& /*module*/, const Pass& /*pass*/) const { return {}; }

  // Adds to `sum` the merged weight less the weight, times the strength. All are fp32.
  virtual void add_change(const AdapterModule& module, const at::Tensor& weight, double strength,
                          const at::Tensor& sum) const = 0;

  // The update to those rows of a linear layer, exactly. Unset if it changes only others. `weight` gives the
  // layer's values, or a meta tensor where only shapes count.
  virtual std::optional<AdapterModule> rows_of(const AdapterModule& module, const RowRanges& ranges,
                                               const std::function<at::Tensor()>& weight) const;
  // The same update to a layer that has the halves of its rows in the other order.
  AdapterModule with_halves_swapped(const AdapterModule& module, std::int64_t rows) const;
  // The update to a fused layer of so many rows, from those to its slices, by their first rows.
  AdapterModule stacked(const std::map<std::int64_t, AdapterModule>& slices, std::int64_t rows) const;

  // From the forms that files hold to its own, and back.
  virtual void after_reading(NamedTensors& /*tensors*/, bool /*is_table*/, const Metadata& /*file*/) const {}
  virtual void before_writing(NamedTensors& /*tensors*/, const ModuleExport& /*how*/) const {}

  // What tells the kind in kohya's ss_network_args or PEFT's configuration. Throws InputError if that cannot
  // describe these modules.
  virtual nlohmann::json options(const AdapterModules& modules, ExportFormat format) const = 0;

  // The same update, as a module that has no `rows`.
  virtual AdapterModule standing_alone(const AdapterModule& module) const { return module; }

  // By the endings of their keys.
  NamedTensors written(const AdapterModule& module, const ModuleExport& how) const;

  // Throws InputError unless the format can hold the kind.
  void require_format(ExportFormat format) const;

  const Spec spec;
};

const AdapterKind& lora_kind();
const AdapterKind& dora_kind();
const AdapterKind& lokr_kind();
const AdapterKind& loha_kind();

const std::vector<const AdapterKind*>& adapter_kinds();
const AdapterKind& adapter_kind(AdapterType type);

// Null unless the tensors make up a module.
const AdapterKind* find_kind(const NamedTensors& tensors);

// Throws InputError, which ends in the remedy, unless the module can change a weight of that shape.
void require_fit(const std::string& layer, const AdapterModule& module, const Shape& weight,
                 std::string_view remedy = "Use a LoRA made for this model's family.");

// The layer's dropout, on values that have one vector for each token or pixel of its output.
at::Tensor with_dropout(const at::Tensor& values, const LayerProduct& layer, const Pass& pass);

}  // namespace halftune
