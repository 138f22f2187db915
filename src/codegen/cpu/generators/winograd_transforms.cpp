#include "codegen/cpu/generators/winograd_transforms.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

#include "base/support/diagnostic.h"
#include "codegen/loop/arithmetic.h"

namespace onnxc::codegen::cpu {
namespace {

using loop::Expr;

// Of six points. Its product is multiplied by this instead of its filter, which then fits 16 bits.
constexpr int kFactorAtInfinity = 4;

// With six points, floats have a quarter of the error that the textbook's 1 and 2 give.
std::vector<double> positive_points(size_t points, bool integers) {
  if (points == 4) return {1};
  if (points == 6 && integers) return {1, 2};
  if (points == 6) return {std::numbers::sqrt2 / 2, std::numbers::sqrt2};
  ONNXC_CHECK(points == 8);
  return {1, 0.5, 2};
}

// The product of y - p * p over the points but `omitted`, from the constant term up.
std::vector<double> vanishing_polynomial(const std::vector<double>& points, double omitted) {
  std::vector<double> factors = {1};
  for (const double point : points) {
    if (point == omitted) continue;
    factors.insert(factors.begin(), 0);
    for (size_t i = 0; i + 1 < factors.size(); ++i) factors[i] -= point * point * factors[i + 1];
  }
  return factors;
}

Expr add_multiple(Expr sum, double factor, Expr x) {
  if (!sum) return factor == 1 ? x : x * factor;
  if (std::abs(factor) == 1) return factor > 0 ? sum + x : sum - x;
  return multiply_add(x, like(x, factor), sum);
}

// The factors times every other input.
Expr combine_alternate(const std::vector<double>& factors, std::span<const Expr> inputs) {
  Expr sum;
  for (size_t i = factors.size(); i-- > 0;) sum = add_multiple(sum, factors[i], inputs[2 * i]);
  return sum;
}

std::vector<std::vector<double>> lagrange_factors(int points, int taps, bool integers) {
  if (points == 1) return {{1}};
  std::vector<double> finite = {0};
  for (const double point : positive_points(points, integers))
    finite.insert(finite.end(), {point, -point});
  std::vector<std::vector<double>> rows;
  for (const double point : finite) {
    double factor = 1;
    for (const double other : finite)
      if (other != point) factor /= point - other;
    std::vector<double>& row = rows.emplace_back();
    for (int tap = 0; tap < taps; ++tap, factor *= point) row.push_back(factor);
  }
  rows.emplace_back(taps).back() = 1;
  return rows;
}

double magnitude(const std::vector<double>& factors) {
  double sum = 0;
  for (const double factor : factors) sum += std::abs(factor);
  return sum;
}

}  // namespace

std::vector<std::vector<double>> filter_transform(int points, int taps) {
  return lagrange_factors(points, taps, /*integers=*/false);
}

uint32_t integer_scale(int points) { return points == 6 ? 24 : std::max(points / 2, 1); }

std::vector<std::vector<double>> integer_filter_transform(int points, int taps) {
  std::vector<std::vector<double>> rows = lagrange_factors(points, taps, /*integers=*/true);
  for (std::vector<double>& row : rows)
    for (double& factor : row) factor = std::round(factor * integer_scale(points));
  if (points == 6) rows.back().back() /= kFactorAtInfinity;
  return rows;
}

// The rows for 0 and infinity have the largest factors.
int64_t input_growth(int points) {
  if (points == 1) return 1;
  return std::lround(magnitude(vanishing_polynomial(positive_points(points, true), 0)));
}

int64_t filter_growth(int points, int taps) {
  double most = 0;
  for (const std::vector<double>& row : integer_filter_transform(points, taps))
    most = std::max(most, magnitude(row));
  return std::lround(most);
}

std::vector<Expr> emit_input_transform(const std::vector<Expr>& inputs) {
  if (inputs.size() == 1) return inputs;
  const std::vector<double> points = positive_points(inputs.size(), !is_float(inputs[0].scalar()));
  const std::span<const Expr> all(inputs);
  const std::vector<double> at_all_pairs = vanishing_polynomial(points, 0);
  std::vector<Expr> results = {combine_alternate(at_all_pairs, all)};
  for (const double point : points) {
    const std::vector<double> at_other_pairs = vanishing_polynomial(points, point);
    const Expr odd = combine_alternate(at_other_pairs, all.subspan(1));
    const Expr even = combine_alternate(at_other_pairs, all.subspan(2));
    results.insert(results.end(),
                   {add_multiple(even, point, odd), add_multiple(even, -point, odd)});
  }
  results.push_back(combine_alternate(at_all_pairs, all.subspan(1)));
  return results;
}

std::vector<Expr> emit_output_transform(const std::vector<Expr>& products, int outputs) {
  if (products.size() == 1) return products;
  const bool integers = !is_float(products[0].scalar());
  const std::vector<double> points = positive_points(products.size(), integers);
  std::vector<Expr> results(outputs);
  results.front() = products.front();
  results.back() =
      integers && products.size() == 6 ? products.back() * kFactorAtInfinity : products.back();
  for (size_t pair = 0; pair < points.size(); ++pair) {
    const Expr plus = products[(2 * pair) + 1];
    const Expr minus = products[(2 * pair) + 2];
    for (int i = 0; i < outputs; ++i)
      results[i] = add_multiple(results[i], std::pow(points[pair], i),
                                i % 2 == 0 ? plus + minus : plus - minus);
  }
  return results;
}

}  // namespace onnxc::codegen::cpu
