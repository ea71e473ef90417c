#include "arrays.hpp"

#include <fmt/core.h>
#include <pybind11/stl.h>
#include <bit>
#include <cstdint>

#include <rankrun/comm/errors.hpp>

namespace rankrun::python {
namespace {

namespace py = pybind11;

// The layout of DLPack's DLTensor, with which the data of a capsule named "dltensor" starts.
struct DlpackTensor {
    enum DeviceType : std::int32_t { cpu = 1, cuda = 2, cuda_pinned = 3, cuda_managed = 13 };

    std::byte* data;
    DeviceType device_type;
    std::int32_t device_id;
    std::int32_t dimensions;
    std::uint8_t code;  // an index into kDlpackKinds
    std::uint8_t bits;
    std::uint16_t lanes;
    const std::int64_t* shape;
    const std::int64_t* strides;  // in elements; may be null
    std::uint64_t byte_offset;
};
constexpr std::string_view kDlpackKinds = "iufVVc";
constexpr char kOwnByteOrder = std::endian::native == std::endian::little ? '<' : '>';

[[noreturn]] void refuse_layout() {
    throw InvalidArgument("the array is not contiguous in C's order; pass a copy that is");
}

// Returns the number of elements, and throws unless the array is C-contiguous. `strides` may be null. `unit`
// is the stride between adjacent elements.
std::size_t count_elements(std::span<const std::int64_t> shape, const std::int64_t* strides,
                           std::int64_t unit) {
    std::int64_t count = 1;
    bool dense = true;
    for (std::size_t axis = shape.size(); axis-- > 0; count *= shape[axis])
        dense &= strides == nullptr || shape[axis] == 1 || strides[axis] == count * unit;
    if (!dense && count > 0) refuse_layout();
    return static_cast<std::size_t>(count);
}

// Converts a format string of Python's struct module to NumPy's letter for the kind of element.
char kind_of_format(std::string_view format) {
    if (format.starts_with('@') || format.starts_with('=') || format.starts_with(kOwnByteOrder))
        format.remove_prefix(1);
    // Skip field names when looking for 'O' (a Python object). A record's field is written as "O:name:".
    bool in_name = false;
    for (const char letter : format) {
        in_name ^= letter == ':';
        if (letter == 'O' && !in_name)
            throw py::type_error("an array of Python objects holds only their addresses; pickle them");
    }
    if (format == "Zf" || format == "Zd") return 'c';
    switch (format.size() == 1 ? format[0] : 0) {
        case 'b':
        case 'h':
        case 'i':
        case 'l':
        case 'q':
        case 'n': return 'i';
        case 'B':
        case 'H':
        case 'I':
        case 'L':
        case 'Q':
        case 'N': return 'u';
        case 'f':
        case 'd': return 'f';
        default: return 'V';
    }
}

}  // namespace

Array::Array(py::handle object, Use use) {
    const bool has_buffer = PyObject_CheckBuffer(object.ptr()) != 0;
    if (has_buffer && PyObject_GetBuffer(object.ptr(), &view_, PyBUF_RECORDS_RO) == 0) {
        take_buffer();
    } else {
        // A GPU array may implement the buffer protocol and still refuse the request, so try the other
        // protocols.
        const auto refusal = has_buffer ? std::optional(py::error_already_set()) : std::nullopt;
        if (py::hasattr(object, "__cuda_array_interface__")) {
            take_cuda_interface(object.attr("__cuda_array_interface__"));
        } else if (py::hasattr(object, "__dlpack__")) {
            take_dlpack(object);
        } else if (refusal) {
            throw py::error_already_set(*refusal);
        } else {
            throw py::type_error(fmt::format(
                "'{}' is no array: it has neither the buffer protocol, DLPack nor __cuda_array_interface__",
                Py_TYPE(object.ptr())->tp_name));
        }
    }
    if (use == Use::write && read_only_)
        throw InvalidArgument("the array is read-only, and would be written");
}

void Array::take_buffer() {
    if (PyBuffer_IsContiguous(&view_, 'C') == 0) refuse_layout();
    kind_ = kind_of_format(view_.format != nullptr ? view_.format : "B");
    element_size_ = static_cast<std::size_t>(view_.itemsize);
    bytes_ = {static_cast<std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
    read_only_ = view_.readonly != 0;
}

// The capsule is not marked as consumed, so it releases the tensor when it is destroyed.
void Array::take_dlpack(py::handle object) {
    capsule_ = object.attr("__dlpack__")();
    const auto* const tensor =
        static_cast<const DlpackTensor*>(PyCapsule_GetPointer(capsule_.ptr(), "dltensor"));
    if (tensor == nullptr) throw py::error_already_set();
    on_device_ =
        tensor->device_type == DlpackTensor::cuda || tensor->device_type == DlpackTensor::cuda_managed;
    if (!on_device_ && tensor->device_type != DlpackTensor::cpu &&
        tensor->device_type != DlpackTensor::cuda_pinned)
        throw InvalidArgument("the array is neither in host memory nor in CUDA's; move it to the host");
    if (tensor->bits % 8 != 0) throw InvalidArgument("the array's elements are not whole bytes");
    if (tensor->code < kDlpackKinds.size() && tensor->lanes == 1) kind_ = kDlpackKinds[tensor->code];
    element_size_ = std::size_t{tensor->bits} / 8 * tensor->lanes;
    const std::size_t count =
        count_elements({tensor->shape, tensor->shape + tensor->dimensions}, tensor->strides, 1);
    bytes_ = {tensor->data + tensor->byte_offset, count * element_size_};
}

void Array::take_cuda_interface(const py::dict& interface) {
    using Numbers = std::vector<std::int64_t>;
    const auto type = interface["typestr"].cast<std::string>();  // such as "<f4"
    const auto shape = interface["shape"].cast<Numbers>();
    const auto strides = interface.attr("get")("strides").cast<std::optional<Numbers>>();
    const auto [address, read_only] = interface["data"].cast<std::pair<std::uintptr_t, bool>>();
    if (!interface.attr("get")("mask").is_none() || (strides && strides->size() != shape.size()))
        refuse_layout();
    element_size_ = std::stoul(type.substr(2));
    if (type[0] == kOwnByteOrder || type[0] == '|') kind_ = type[1];
    const std::size_t count =
        count_elements(shape, strides ? strides->data() : nullptr, static_cast<std::int64_t>(element_size_));
    bytes_ = {std::bit_cast<std::byte*>(address), count * element_size_};
    read_only_ = read_only;
    on_device_ = true;
}

NumberType Array::numbers_for(Reduce op) const {
    const auto size = static_cast<unsigned>(element_size_);
    if (kind_ == 'i') return {NumberType::Kind::signed_integer, size};
    if (kind_ == 'u') return {NumberType::Kind::unsigned_integer, size};
    if (kind_ == 'f' && size >= sizeof(float)) return {NumberType::Kind::floating, size};
    if (kind_ == 'c' && size >= 2 * sizeof(float) && op == Reduce::sum)
        return {NumberType::Kind::floating, size / 2};
    throw py::type_error(
        "allreduce takes integers, float32 and float64 in this machine's byte order, and sums complex "
        "numbers");
}

}  // namespace rankrun::python
