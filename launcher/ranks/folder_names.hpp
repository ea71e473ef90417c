// Searches the crowded folders, /tmp and /dev/shm, that every job looks through. Unlike os::list_folder(),
// it builds no path for the entries that it skips, and an unreadable folder is no error.
#pragma once

#include <dirent.h>
#include <memory>
#include <string>
#include <vector>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// Returns the names in `folder` that match `wanted`, or none if it cannot be read.
inline std::vector<std::string> names_in(const std::string& folder, os::Patterns wanted) {
    std::vector<std::string> names;
    const std::unique_ptr<DIR, int (*)(DIR*)> entries(::opendir(folder.c_str()), ::closedir);
    while (const dirent* const entry = entries ? ::readdir(entries.get()) : nullptr) {
        if (os::matches(entry->d_name, wanted)) names.emplace_back(entry->d_name);
    }
    return names;
}

}  // namespace rankrun::launcher
