#include "base/support/lent_pool.h"

#include <utility>

namespace onnxc::inline base {
namespace {

thread_local ThreadPool* lent = nullptr;

}  // namespace

LentPool::LentPool(ThreadPool* pool) : outer_(std::exchange(lent, pool)) {}

LentPool::~LentPool() { lent = outer_; }

ThreadPool* LentPool::current() { return lent; }

}  // namespace onnxc::inline base
