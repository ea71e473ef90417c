// Builds the report's records for the hub's events and decisions. docs/formats.md lists their keys.
#pragma once

#include "hub/failure.hpp"
#include "job/options.hpp"
#include "job/record.hpp"

namespace rankrun::launcher {

/// Returns a job_started, job_restarted or job_spawned record.
Record record_of(const Launch& launch, const HubOptions& options);
Record record_of(const RankStarted& started, const std::string& host, int attempt);
Record record_of(const RankEnded& ended);
Record record_of(const Failure& failure, ProcId id);
Record record_of(const GpuChanged& change, const std::string& host);
/// `event` is "node_dropped" or "node_joined".
Record record_of_node(const char* event, const std::string& host, const std::string& detail);
Record record_of(const control::Epoch& epoch);

}  // namespace rankrun::launcher
