// The extension module rankrun._comm, which wraps the communicator. rankrun/_comm.pyi documents it.
//
// A call that may block releases the GIL. A long wait periodically takes the GIL back to run Python's signal
// handlers. If a handler raises, its exception stays set in the thread while the C++ library unwinds.
#include <fmt/core.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <cmath>
#include <functional>

#include <rankrun/communicator.hpp>

#include "arrays.hpp"
#include "exceptions.hpp"

namespace rankrun::python {
namespace {

namespace py = pybind11;
using namespace py::literals;
using Seconds = std::optional<double>;

TimeLimit limit_of(Seconds seconds) {
    constexpr double kForever = 1e9;
    if (!seconds) return {};
    if (!(*seconds >= 0)) throw InvalidArgument(fmt::format("{} is not a number of seconds", *seconds));
    return std::chrono::milliseconds(std::llround(std::ceil(std::min(*seconds, kForever) * 1000)));
}

Reduce reduce_named(std::string_view name) {
    if (name == "sum") return Reduce::sum;
    if (name == "min") return Reduce::min;
    if (name == "max") return Reduce::max;
    throw InvalidArgument(fmt::format("allreduce knows 'sum', 'min' and 'max', not '{}'", name));
}

bool handler_raised() {
    const py::gil_scoped_acquire held;
    return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0;
}

void without_gil(const auto& call) {
    {
        const py::gil_scoped_release released;
        call();
    }
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
}

/// Wraps a communicator, and rejects a call while another is in progress, whether it comes from another
/// thread or from a signal handler.
class Guarded {
public:
    explicit Guarded(const CommunicatorOptions& options) {
        without_gil([&] { comm_ = Communicator::connect(options); });
        place_ = {*comm_};
    }

    /// A copy of the communicator's properties, which any thread may read at any time.
    struct Place {
        Place() = default;
        Place(const Communicator& comm)
            : rank(comm.rank()),
              nodes(comm.nodes()),
              epoch(comm.epoch()),
              members(comm.members().begin(), comm.members().end()),
              can_recover(comm.can_recover()),
              is_replacement(comm.is_replacement()) {}
        int rank = 0, nodes = 0;
        std::uint32_t epoch = 0;
        std::vector<int> members;
        bool can_recover = false, is_replacement = false;
    };
    const Place& place() const { return place_; }

    /// Runs `call` without the GIL.
    void run(const auto& call) {
        if (std::exchange(busy_, true))
            throw Error("the communicator is in another call; one thread at a time may use it");
        const std::unique_ptr<bool, decltype([](bool* busy) { *busy = false; })> turn(&busy_);
        without_gil([&] { call(*comm_); });
    }

    /// The same for a call that uses `arrays`. It first waits for the GPU of each that is on one.
    void run_on(const auto& call, Seconds seconds, const auto&... arrays) {
        run([&](Communicator& comm) {
            for (const Array* const array : {&arrays...}) {
                if (array->on_device()) comm.synchronize_device(array->bytes(), limit_of(seconds));
            }
            call(comm);
        });
    }

    void recover(TimeLimit limit) {
        run([&](Communicator& comm) { comm.recover(limit); });
        place_ = {*comm_};
    }

private:
    std::optional<Communicator> comm_;
    Place place_;
    bool busy_ = false;  // guarded by the GIL
};

void define_properties(py::class_<Guarded>& type) {
    const auto property = [&](const char* name, auto read) {
        type.def_property_readonly(name,
                                   [read](const Guarded& self) { return std::invoke(read, self.place()); });
    };
    using Place = Guarded::Place;
    property("rank", &Place::rank);
    property("size", [](const Place& place) { return place.members.size(); });
    property("nodes", &Place::nodes);
    property("epoch", &Place::epoch);
    property("members", &Place::members);
    property("launch_rank", [](const Place& place) { return place.members[place.rank]; });
    property("can_recover", &Place::can_recover);
    property("is_replacement", &Place::is_replacement);
}

void define_transfers(py::class_<Guarded>& type) {
    using enum Array::Use;
    const py::arg_v timeout = "timeout"_a = py::none();
    type.def(
        "send",
        [](Guarded& self, py::handle object, int dest, int tag, Seconds seconds) {
            const Array array(object, read);
            self.run_on([&](Communicator& comm) { comm.send(dest, tag, array.bytes(), limit_of(seconds)); },
                        seconds, array);
        },
        "array"_a, "dest"_a, "tag"_a = 0, timeout);
    type.def(
        "recv",
        [](Guarded& self, py::handle object, int source, int tag, Seconds seconds) {
            const Array array(object, write);
            Status status;
            self.run_on(
                [&](Communicator& comm) {
                    status = comm.recv(source, tag, array.bytes(), limit_of(seconds));
                },
                seconds, array);
            return status;
        },
        "array"_a, "source"_a = kAnySource, "tag"_a = kAnyTag, timeout);
    type.def(
        "barrier",
        [](Guarded& self, Seconds seconds) {
            self.run([&](Communicator& comm) { comm.barrier(limit_of(seconds)); });
        },
        timeout);
    type.def(
        "broadcast",
        [](Guarded& self, py::handle object, int root, Seconds seconds) {
            const Array array(object, self.place().rank == root ? read : write);
            self.run_on([&](Communicator& comm) { comm.broadcast(root, array.bytes(), limit_of(seconds)); },
                        seconds, array);
        },
        "array"_a, "root"_a = 0, timeout);
    type.def(
        "allreduce",
        [](Guarded& self, py::handle object, std::string_view name, Seconds seconds) {
            const Array array(object, write);
            const Reduce op = reduce_named(name);
            const NumberType numbers = array.numbers_for(op);
            self.run_on(
                [&](Communicator& comm) {
                    comm.allreduce(array.bytes(), array.bytes(), numbers, op, limit_of(seconds));
                },
                seconds, array);
        },
        "array"_a, "op"_a = "sum", timeout);
    for (const auto& [name, member] :
         {std::pair{"allgather", &Communicator::allgather}, {"alltoall", &Communicator::alltoall}}) {
        type.def(
            name,
            [member = member](Guarded& self, py::handle array, py::handle result, Seconds seconds) {
                const Array from(array, read), to(result, write);
                self.run_on(
                    [&](Communicator& comm) { (comm.*member)(from.bytes(), to.bytes(), limit_of(seconds)); },
                    seconds, from, to);
            },
            "array"_a, "result"_a, timeout);
    }
}

// Returns whether the exception that ends a `with` block is a failure. sys.exit(0) is not.
bool is_failure(py::handle raised) {
    if (!py::isinstance(raised, PyExc_SystemExit)) return !raised.is_none();
    const py::object code = raised.attr("code");
    return !code.is_none() && !code.equal(py::int_(0));
}

void define_life(py::class_<Guarded>& type) {
    const py::arg_v timeout = "timeout"_a = py::none();
    type.def(
        "recover", [](Guarded& self, Seconds seconds) { self.recover(limit_of(seconds)); }, timeout);
    type.def(
        "agree",
        [](Guarded& self, bool yes, Seconds seconds) {
            self.run([&](Communicator& comm) { yes = comm.agree(yes, limit_of(seconds)); });
            return yes;
        },
        "yes"_a = true, timeout);
    type.def(
        "expect_progress",
        [](Guarded& self, double seconds) {
            self.run([&](Communicator& comm) { comm.expect_progress(*limit_of(seconds)); });
        },
        "seconds"_a);
    type.def("close", [](Guarded& self) { self.run(std::mem_fn(&Communicator::close)); });
    type.def("__enter__", [](py::object self) { return self; });
    type.def("__exit__", [](Guarded& self, py::handle, py::handle raised, py::handle) {
        self.run(std::mem_fn(is_failure(raised) ? &Communicator::abandon : &Communicator::close));
    });
}

}  // namespace

PYBIND11_MODULE(_comm, module) {
    py::register_exception_translator(translate_exception);
    py::class_<Status>(module, "Status")
        .def_readonly("source", &Status::peer)
        .def_readonly("tag", &Status::tag)
        .def_readonly("nbytes", &Status::bytes);

    py::class_<Guarded> type(module, "Communicator");
    type.def(py::init([](double seconds, bool use_cuda, std::optional<int> device, bool direct_modex) {
        return new Guarded({.timeout = *limit_of(seconds),
                            .use_cuda = use_cuda,
                            .device = device,
                            .direct_modex = direct_modex,
                            .interrupted = handler_raised});
    }));
    define_properties(type);
    define_transfers(type);
    define_life(type);
}

}  // namespace rankrun::python
