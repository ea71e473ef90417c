// The library's errors as the classes of rankrun/errors.py.
#pragma once

#include <exception>

namespace rankrun::python {

/// Sets Python's error. What is not the library's is thrown again.
void translate_exception(std::exception_ptr thrown);

}  // namespace rankrun::python
