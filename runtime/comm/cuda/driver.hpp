// The few CUDA driver calls that the library needs. The driver is loaded on first use. driver.cpp implements
// them, and no_driver.cpp replaces it in a build without the CUDA Toolkit. Failures throw CudaError, except
// in noexcept functions.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "rankrun/comm/device.hpp"

struct CUctx_st;

namespace rankrun::comm::cuda {

using ContextHandle = CUctx_st*;

bool is_built_in();
/// Returns why no device can be used, or "" if one can.
const std::string& problem();
int device_count();
Device describe(int ordinal);

/// Returns a device's primary context, which the CUDA runtime uses too. The context is retained until the
/// process ends, because the program's device memory lives in it.
ContextHandle primary_context(int ordinal);
ContextHandle current_context();
void set_current_context(ContextHandle context);
int current_device();

/// Returns false for managed and pinned memory, which the host can access directly.
bool is_device_memory(const void* address);
/// Returns the context whose work may use that memory, or null if it is not on a device.
ContextHandle context_of(const void* address);
std::byte* allocate_device(std::size_t bytes);
void free_device(std::byte* memory) noexcept;
std::byte* allocate_pinned(std::size_t bytes);
void free_pinned(std::byte* memory) noexcept;
/// Copies between any kinds of memory, and returns when the copy is complete.
void copy(void* to, const void* from, std::size_t bytes);
/// Waits for all work in the current context.
void synchronize();

}  // namespace rankrun::comm::cuda
