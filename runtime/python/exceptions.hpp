// Translates the library's C++ exceptions to the classes in rankrun/errors.py.
#pragma once

#include <exception>

namespace rankrun::python {

/// Sets the Python error for `thrown`. Rethrows an exception that is not one of the library's.
void translate_exception(std::exception_ptr thrown);

}  // namespace rankrun::python
