// The extension module rankrun._placement: the parts of the placement library that rankrun/binding.py uses.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <rankrun/placement.hpp>

namespace py = pybind11;
namespace placement = rankrun::placement;

PYBIND11_MODULE(_placement, module) {
    module.attr("version") = RANKRUN_VERSION;
    py::register_exception_translator([](std::exception_ptr thrown) {
        try {
            std::rethrow_exception(std::move(thrown));
        } catch (const placement::PlacementError& error) {
            PyErr_SetString(py::module_::import("rankrun.errors").attr("PlacementError").ptr(), error.what());
        }
    });

    // These calls keep the GIL, because discovery reads the environment, which other Python threads may
    // change.
    module.def("bind", [](const std::string& gpu, bool cpu, bool memory, bool network) {
        return placement::bind_near_gpu(gpu, {.cpu = cpu, .memory = memory, .network = network}).defaults;
    });
    module.def("identify", [](const std::string& gpu) {
        const placement::PlannedGpu found = placement::plan_for_gpu(gpu).gpus.front();
        return py::make_tuple(found.index, found.pci);
    });
    module.def("problems", [](const std::string& gpu) { return placement::verify_binding(gpu).problems; });
    module.def("current", [] {
        const placement::CurrentBinding now = placement::current_binding();
        const bool follows_policy = !now.numa.empty();
        const placement::IdSet numa =
            follows_policy ? now.numa
                           : placement::Host({.gpus = false, .skip_plugins = false}).machine().numa;
        return py::make_tuple(now.cpus.text(), numa.ids());
    });
    module.def("parse_cpus", [](const std::string& list) { return placement::IdSet::parse(list).ids(); });
}
