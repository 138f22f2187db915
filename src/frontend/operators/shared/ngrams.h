// TfIdfVectorizer's pool of n-grams as a trie, and the call that counts them.
#pragma once

#include "frontend/importer/node.h"

namespace onnxc::frontend {

// For each row of the matrix `tokens`, the weighted counts that the node's attributes ask for.
Value count_ngrams(const Node& node, Value tokens);

}  // namespace onnxc::frontend
