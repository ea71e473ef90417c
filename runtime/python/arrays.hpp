// Accesses the memory of a Python object without copying it, through the buffer protocol, DLPack or
// __cuda_array_interface__.
#pragma once

#include <pybind11/pybind11.h>

#include <rankrun/comm/buffer.hpp>

namespace rankrun::python {

/// Keeps the object's memory valid while it exists. Construct and destroy it with the GIL held.
class Array {
public:
    enum class Use { read, write };

    /// Throws TypeError or InvalidArgument unless `object` is a C-contiguous array of plain values.
    Array(pybind11::handle object, Use use);
    Array(const Array&) = delete;
    Array& operator=(const Array&) = delete;

    Buffer bytes() const { return bytes_; }
    bool on_device() const { return on_device_; }
    /// Returns the element type for allreduce. Throws TypeError if `op` does not support these elements.
    NumberType numbers_for(Reduce op) const;

private:
    struct View : Py_buffer {
        View() : Py_buffer{} {}
        View(const View&) = delete;
        View& operator=(const View&) = delete;
        ~View() { PyBuffer_Release(this); }
    };

    void take_buffer();
    void take_dlpack(pybind11::handle object);
    void take_cuda_interface(const pybind11::dict& interface);

    View view_;
    pybind11::object capsule_;
    std::span<std::byte> bytes_;
    char kind_ = 'V';  // NumPy's letter for the kind of element; 'V' for any other kind
    std::size_t element_size_ = 1;
    bool read_only_ = false;
    bool on_device_ = false;
};

}  // namespace rankrun::python
