// The NVML stand-in inside a unit test, with a folder of the test's own.
#pragma once

#include "machines.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

class StandIn {
public:
    explicit StandIn(int count) : keys_(count) {
        std::string pattern = std::filesystem::temp_directory_path() / "placement-XXXXXX";
        REQUIRE(mkdtemp(pattern.data()));
        folder = pattern;
        // Once it is loaded, the product's dlopen finds it by its soname.
        REQUIRE(dlopen(NVML_STAND_IN, RTLD_NOW));
        setenv("FAKE_NVML", (folder / "gpus").c_str(), 1);
        unsetenv("CUDA_VISIBLE_DEVICES");
        write();
    }
    StandIn(const StandIn&) = delete;
    ~StandIn() {
        for (const char* name :
             {"FAKE_NVML", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "RANKRUN_DEVICE"}) {
            unsetenv(name);
        }
        std::filesystem::remove_all(folder);
    }

    static std::string pci(int gpu) { return "0fa0:" + std::to_string(10 + gpu) + ":00.0"; }

    /// Replaces the GPU's keys, such as "ecc=1 recovery=1".
    void set(int gpu, const std::string& keys) {
        keys_[gpu] = keys;
        write();
    }

    void add_line(const std::string& line) {
        lines_ += line + "\n";
        write();
    }

    std::filesystem::path folder;

private:
    void write() const {
        std::ofstream file(folder / "gpus");
        for (int gpu = 0; gpu < static_cast<int>(keys_.size()); ++gpu) {
            file << "gpu name=A uuid=" << uuid_of(gpu) << " pci=" << pci(gpu) << " " << keys_[gpu] << "\n";
        }
        file << lines_;
    }

    Texts keys_;
    std::string lines_;
};
