// Includes the whole placement library: discovery, planning, binding and GPU health.
#pragma once

#include <rankrun/placement/binding.hpp>
#include <rankrun/placement/error.hpp>
#include <rankrun/placement/health.hpp>
#include <rankrun/placement/host.hpp>
#include <rankrun/placement/plan.hpp>
#include <rankrun/placement/self.hpp>
