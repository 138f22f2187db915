// Finds the spelled-out functions that libraries offer whole.
//
//   s = sigmoid x; y = multiply x s   ->   swish(x)
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "opt/offload/offer.h"

namespace onnxc::opt {

class CompositeFinder {
 public:
  CompositeFinder(const Graph& graph, const Roles& roles);
  CompositeFinder(const CompositeFinder&) = delete;  // Its patterns point at it.
  CompositeFinder& operator=(const CompositeFinder&) = delete;

  // The composite that ends in `root`, if nothing else uses what lies inside it.
  std::optional<Offer> find(ValueId root);

 private:
  using Pattern = std::function<bool(ValueId)>;
  struct Form {
    std::string kind;
    Pattern pattern;
    std::vector<const ValueId*> operands;  // Besides `x_`.
  };

  Pattern is(Operation operation, std::vector<Pattern> operands) const;
  Pattern number(double value) const;
  Pattern any_number(ValueId& kept) const;
  std::optional<double> number_in(ValueId id) const;
  std::optional<Offer> enclose(ValueId root, const Form& form) const;

  const Graph& graph_;
  const Roles& roles_;
  std::vector<Form> forms_;
  ValueId x_ = 0;  // The candidate for the function's argument.
  // What the patterns last met.
  ValueId factor_ = 0;
  ValueId second_factor_ = 0;
  ValueId epsilon_ = 0;
  ValueId scale_ = 0;
};

}  // namespace onnxc::opt
