// The few things that the library asks of the CUDA driver, which it opens at the first of these calls.
// driver.cpp has them; no_driver.cpp stands in for it in a build without the toolkit. Failures throw
// CudaError, except where a function says noexcept.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "rankrun/comm/device.hpp"

struct CUctx_st;

namespace rankrun::comm::cuda {

using ContextHandle = CUctx_st*;

bool is_built_in();
/// Why there is no device to use, or "" if there is one.
const std::string& problem();
int device_count();
Device describe(int ordinal);

/// Retains a device's primary context, the one that the CUDA runtime uses too, for as long as the process
/// lives: the program's memory is in it.
ContextHandle primary_context(int ordinal);
ContextHandle current_context();
void set_current_context(ContextHandle context);
int current_device();

/// Managed and pinned memory are not: the host can use them as they are.
bool is_device_memory(const void* address);
std::byte* allocate_device(std::size_t bytes);
void free_device(std::byte* memory) noexcept;
std::byte* allocate_pinned(std::size_t bytes);
void free_pinned(std::byte* memory) noexcept;
/// Between any kinds of memory. Returns when the copy is complete.
void copy(void* to, const void* from, std::size_t bytes);
/// Waits for all work in the current context.
void synchronize();

}  // namespace rankrun::comm::cuda
