#include "exceptions.hpp"

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <rankrun/comm/errors.hpp>

namespace rankrun::python {
namespace {

void raise(const char* name, const Error& error, const auto&... more) {
    // If a signal handler has raised, keep its exception: it caused the error of the interrupted call.
    if (PyErr_Occurred() != nullptr) return;
    const pybind11::object type = pybind11::module_::import("rankrun.errors").attr(name);
    PyErr_SetObject(type.ptr(), type(error.what(), more...).ptr());
}

}  // namespace

void translate_exception(std::exception_ptr thrown) {
    try {
        std::rethrow_exception(std::move(thrown));
    } catch (const Revoked& error) {
        raise("Revoked", error, error.epoch(), error.failed());
    } catch (const PeerFailed& error) {
        raise("PeerFailed", error, error.peer());
    } catch (const PeerFinished& error) {
        raise("PeerFinished", error, error.peer());
    } catch (const LauncherLost& error) {
        raise("LauncherLost", error);
    } catch (const Truncated& error) {
        raise("Truncated", error);
    } catch (const InvalidRank& error) {
        raise("InvalidRank", error);
    } catch (const InvalidArgument& error) {
        raise("InvalidArgument", error);
    } catch (const CudaError& error) {
        raise("CudaError", error);
    } catch (const Timeout& error) {
        raise("Timeout", error);
    } catch (const Error& error) {
        raise("Error", error);
    }
}

}  // namespace rankrun::python
