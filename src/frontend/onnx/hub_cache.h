// The cache in which huggingface_hub keeps what it downloads. Its files are reached by links:
//
//   models--org--name/snapshots/COMMIT/model.onnx_data  ->  models--org--name/blobs/ETAG
//   models--org--name/blobs/ETAG                        ->  blobs/ab/abHASH
//
// The second link is there only for large files, which all repositories share.
#pragma once

#include <filesystem>

namespace onnxc::frontend::onnx {

// Whether `file` leads to a blob of a cached repository in which `other`, or a link on the way to
// it, lies too. Both must exist.
bool is_blob_of_same_repository(const std::filesystem::path& file,
                                const std::filesystem::path& other);

}  // namespace onnxc::frontend::onnx
