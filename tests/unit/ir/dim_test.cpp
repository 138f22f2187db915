#include "ir/dim.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace onnxc::inline ir {
namespace {

constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
constexpr int64_t kSmallest = std::numeric_limits<int64_t>::min();

struct Dims : testing::Test {
  DimTable table;
  Dim n = table.new_symbol("n");
  Dim m = table.new_symbol("m");
  Dim k = table.new_symbol("k", {}, {1, 100});
  Dim d = table.new_symbol("d", {}, {-50, 50});
  Dim v = table.new_symbol("v", {}, {});
  Dim w = table.new_symbol("w", {}, {});
};

TEST_F(Dims, HaveOneNormalForm) {
  const std::pair<Dim, const char*> cases[] = {
      {m + n + 1 + n, "2*n+m+1"},
      {(n + 1) * (n - 1), "n*n-1"},
      {3 - n * m, "-n*m+3"},
      {768 * n * m / (64 * n), "12*m"},
      {768 * k * (n + m) / (64 * n + 64 * m), "12*k"},
      {n * m / (2 * n), "m/2"},
      {(4 * n + m + 9) / 4, "n+(m+1)/4+2"},
      {(2 * n + 1) / 4, "n/2"},
      {ceil_divide(ceil_divide(n, 2), 2), "(n+3)/4"},
      {((n - 1) / 2 + 1 - 1) / 2 + 1, "(n+3)/4"},
      {(6 * n + 1) % 3, "1"},
      {k / 101, "0"},
      {max(n, 0), "n"},
      {min(n, kMaxExtent), "n"},
      {min(n * m, kLargest), "n*m"},
      {min(v, kLargest), "v"},
      {max(n + kSmallest, 0), "0"},
      {min(n + 1, n), "n"},
      {min(min(n, 5), min(m, 7)), "min(n,m,5)"},
      {min(min(n, 512), n), "min(n,512)"},
      {max(n - min(n, 512), 0), "n-min(n,512)"},
      {min(ceil_divide(n, 2), n), "(n+1)/2"},
      {broadcast(broadcast(m, n), broadcast(1, m)), "broadcast(n,m)"},
      {broadcast(broadcast(m, n), 3), "3"},
      {broadcast(n, m + 2), "m+2"},
      {choose(equal(n, -1), 1, n), "n"},
      {768 * v / 768, "v"},
  };
  for (const auto& [dim, text] : cases) EXPECT_EQ(to_string(dim), text);
}

TEST_F(Dims, ProveAndDisproveConditions) {
  for (const Condition& condition :
       {equal(n + m, m + n), at_least(n % 8, 0), at_most(n % 8, 7), at_most(d % 3, 2),
        at_most(n / 2, n), divides(4, 8 * n), at_least(v, kSmallest), at_most(min(max(v, 0), n), n),
        !equal(n, n + 1), equal(n, 3) || at_least(k, 1), at_least(choose(equal(n, 1), m, k), 0)})
    EXPECT_TRUE(condition.proved()) << to_string(condition.expression);
  for (const Condition& condition : {equal(n, -1), equal(n, n + k), divides(2, 2 * n + 1),
                                     equal(n, m) && at_most(k, 0), equal(k, 101)})
    EXPECT_TRUE(condition.disproved()) << to_string(condition.expression);
  for (const Condition& condition : {equal(n, m), at_least(n, 1), divides(2, n), equal(v, 0)})
    EXPECT_FALSE(condition.proved() || condition.disproved()) << to_string(condition.expression);
  EXPECT_EQ(equal(n, m).expression, equal(m, n).expression);
  EXPECT_EQ((equal(k + 1, n) || equal(k + 1, 1)).equalities.size(), 1U);
  EXPECT_TRUE((equal(m, n) || equal(m, 1)).equalities.empty());
}

constexpr int kPoints = 12;

// An expression, and its value by plain arithmetic at some points, where it has one.
struct Sample {
  Dim dim;
  std::array<std::optional<int64_t>, kPoints> values;
};

int64_t rounded_down(int64_t a, int64_t b) {
  int64_t quotient = a / b;
  if (b > 0 ? quotient * b > a : quotient * b < a) --quotient;
  return quotient;
}

struct Operator {
  Dim (*build)(Dim, Dim);
  int64_t (*plain)(int64_t, int64_t);
  bool divides = false;
};

using I = int64_t;
const Operator kOperators[] = {
    {[](Dim a, Dim b) { return a + b; }, [](I a, I b) { return a + b; }},
    {[](Dim a, Dim b) { return a - b; }, [](I a, I b) { return a - b; }},
    {[](Dim a, Dim b) { return a * b; }, [](I a, I b) { return a * b; }},
    {[](Dim a, Dim b) { return a / b; }, rounded_down, true},
    {[](Dim a, Dim b) { return a % b; }, [](I a, I b) { return a - b * rounded_down(a, b); }, true},
    {ceil_divide, [](I a, I b) { return -rounded_down(-a, b); }, true},
    {min, [](I a, I b) { return std::min(a, b); }},
    {max, [](I a, I b) { return std::max(a, b); }},
    {[](Dim a, Dim b) { return choose(equal(a, b), 1, 0); }, [](I a, I b) -> I { return a == b; }},
    {[](Dim a, Dim b) { return choose(at_least(a, b) && !equal(a, 2), a, b); },
     [](I a, I b) { return a >= b && a != 2 ? a : b; }},
    {[](Dim a, Dim b) { return choose(divides(3, a) || at_most(a, b), 7, b); },
     [](I a, I b) { return a % 3 == 0 || a <= b ? 7 : b; }},
};

int64_t pick(std::mt19937& random, int64_t low, int64_t high) {
  return low + static_cast<int64_t>(random() % static_cast<uint64_t>(high - low + 1));
}

void expect_in_range(Dim dim, int64_t value) {
  EXPECT_TRUE(dim.range().min <= value && value <= dim.range().max)
      << to_string(dim) << " = " << value;
}

TEST_F(Dims, AgreeWithPlainArithmetic) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 1500 && !HasFailure(); ++trial) {
    std::array<std::vector<int64_t>, kPoints> points;
    for (auto& point : points)
      point = {pick(random, 0, 9), pick(random, 0, 40), pick(random, 1, 12), pick(random, -9, 9),
               pick(random, -20, 20)};
    std::vector<Sample> pool;
    for (const Dim leaf :
         {n, m, k, d, v, Dim(2), Dim(pick(random, 3, 8)), Dim(pick(random, -4, 1))}) {
      pool.push_back({leaf});
      for (int p = 0; p < kPoints; ++p) pool.back().values[p] = evaluate(leaf, points[p]);
    }
    for (int step = 0; step < 20; ++step) {
      const Operator& op = kOperators[random() % std::size(kOperators)];
      const Sample a = pool[random() % pool.size()];
      const Sample b = pool[random() % pool.size()];
      Sample& result = pool.emplace_back(Sample{op.build(a.dim, b.dim)});
      for (int p = 0; p < kPoints; ++p) {
        if (!a.values[p] || !b.values[p] || (op.divides && b.values[p] == 0)) continue;
        const int64_t expected = op.plain(*a.values[p], *b.values[p]);
        ASSERT_EQ(evaluate(result.dim, points[p]), expected)
            << "operator " << &op - kOperators << " of " << to_string(a.dim) << " and "
            << to_string(b.dim) << " gave " << to_string(result.dim);
        expect_in_range(result.dim, expected);
        if (std::abs(expected) < 10000) result.values[p] = expected;
      }
      if (!result.values[0]) continue;
      const auto bind_n = [&](Dim part) {
        return part == n ? std::optional<Dim>(points[0][0]) : std::nullopt;
      };
      EXPECT_EQ(evaluate(substitute(result.dim, bind_n), points[0]), result.values[0]);
    }
  }
}

constexpr int64_t kExtremes[] = {
    kSmallest, kSmallest + 1,    -(int64_t{1} << 62), -7,      -1, 0, 1, 2,
    5,         int64_t{1} << 62, kLargest - 1,        kLargest};

TEST_F(Dims, StayInTheirRangesWhenTheySaturate) {
  std::mt19937 random(2);
  const auto extreme = [&] { return kExtremes[random() % std::size(kExtremes)]; };
  for (int trial = 0; trial < 1500 && !HasFailure(); ++trial) {
    std::vector<Dim> pool = {n, k, v, w, extreme(), extreme()};
    for (int step = 0; step < 8; ++step) {
      const Dim a = pool[random() % pool.size()];
      const Dim b = pool[random() % pool.size()];
      pool.push_back(kOperators[random() % std::size(kOperators)].build(a, b));
      for (int p = 0; p < kPoints; ++p) {
        const int64_t point[] = {pick(random, 0, 9), 0,        pick(random, 1, 9), 0,
                                 extreme(),          extreme()};
        expect_in_range(pool.back(), evaluate(pool.back(), point));
      }
    }
  }
}

TEST_F(Dims, CompareAndClampExtremesExactly) {
  const auto clamped = [&](Dim end) {
    return min(max(choose(at_least(end, 0), end, end + n), 0), n);
  };
  for (const int64_t a : kExtremes) {
    const int64_t point[] = {6, 0, 1, 0, a, 0};
    for (const Dim end : {v, Dim(a)})
      EXPECT_EQ(evaluate(clamped(end), point), std::clamp<int64_t>(a < 0 ? a + 6 : a, 0, 6));
    for (const int64_t b : kExtremes) {
      EXPECT_EQ(evaluate(at_least(v, b).expression, point) >= 0, a >= b) << a << " " << b;
      EXPECT_EQ(evaluate(at_most(v, b).expression, point) >= 0, a <= b) << a << " " << b;
      EXPECT_EQ(evaluate(equal(v, b).expression, point) >= 0, a == b) << a << " " << b;
      EXPECT_EQ(evaluate(choose(at_least(n, 1), v, b), point), a);
      if (b > 0) {
        EXPECT_EQ(evaluate(ceil_divide(n, b), point), b >= 6 ? 1 : (5 + b) / b);
      }
    }
  }
}

TEST_F(Dims, MayBeVeryDeepAndShareTheirParts) {
  Dim chain = n;
  int64_t expected = 1000;
  for (int i = 0; i < 100000; ++i) {
    chain = (chain + m) / k;
    expected = (expected + 77) / 2;
  }
  const int64_t point[] = {1000, 77, 2};
  EXPECT_EQ(evaluate(chain, point), expected);
  EXPECT_LT(to_string(chain).size(), 200U);
  EXPECT_TRUE(mentions(chain, n));
  EXPECT_FALSE(mentions(chain, d));
  const auto fix_k = [&](Dim part) { return part == k ? std::optional<Dim>(1) : std::nullopt; };
  EXPECT_EQ(substitute(chain, fix_k), n + 100000 * m);

  for (const int64_t modulus : {7, 1009, 1000003}) {
    Dim squared = n;
    Dim scaled = n;
    int64_t expected_square = 1000;
    int64_t expected_scale = 1000;
    for (int i = 0; i < 300; ++i) {
      squared = (squared * squared + m) % modulus;
      scaled = (scaled + m) * 48271 % modulus;
      expected_square = (expected_square * expected_square + 77) % modulus;
      expected_scale = (expected_scale + 77) * 48271 % modulus;
      ASSERT_EQ(evaluate(squared, point), expected_square) << i << " " << modulus;
      ASSERT_EQ(evaluate(scaled, point), expected_scale) << i << " " << modulus;
    }
  }
}

TEST_F(Dims, SymbolsHaveUniqueIdentifiers) {
  EXPECT_EQ(to_string(table.new_symbol("n")), "n_2");
  EXPECT_EQ(to_string(table.new_symbol("n")), "n_3");
  EXPECT_EQ(to_string(table.new_symbol("past + 1")), "past___1");
  EXPECT_EQ(to_string(table.new_symbol("3d")), "d3d");
  EXPECT_EQ(to_string(table.new_symbol("min")), "min_2");
}

TEST(DimValues, ALargeExpressionFollowsASymbolThatIsBoundAgain) {
  constexpr int kCount = 1000;
  DimTable table;
  DimValues values(kCount);
  Dim largest = 0;
  for (int i = 0; i < kCount; ++i) {
    largest = max(largest, table.new_symbol("n"));
    values.bind(i, i);
    ASSERT_EQ(values.checked(largest), i);
  }
  values.bind(3, 5000);
  EXPECT_EQ(values.checked(largest), 5000);
}

}  // namespace
}  // namespace onnxc::inline ir
