// Searches the crowded folders, /tmp and /dev/shm, that every job looks through. std::filesystem would build
// a path for each entry, which costs a small job a tenth of its time.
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
