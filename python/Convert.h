// Takes values between Python and C++. It uses only Python's stable ABI, so that one build serves
// every version from 3.11 on, which no binding library offers. All here needs the GIL.
#pragma once

#include <Python.h>

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <variant>
#include <vector>

namespace mw::python {

/// Thrown when Python's own exception has been set.
struct Raised {};

inline void requireNoError() {
  if (PyErr_Occurred())
    throw Raised();
}

/// Owns a new reference, as the API's functions give them.
class Object {
public:
  explicit Object(PyObject *given) : owned(given, Py_DecRef) {
    if (!given)
      throw Raised();
  }
  PyObject *get() const { return owned.get(); }
  PyObject *release() { return owned.release(); }

private:
  std::unique_ptr<PyObject, void (*)(PyObject *)> owned;
};

/// Not text, since a model's names need not be UTF-8.
struct Bytes {
  std::string contents;
};

/// The Python object of a class of ours.
template <typename T>
struct Box {
  PyObject head;
  T *value;
  /// An object that owns memory which the value refers to, or null.
  PyObject *lender;

  static inline PyTypeObject *type = nullptr;
};

template <typename T>
T &unbox(PyObject *object) {
  if (!PyObject_TypeCheck(object, Box<T>::type)) {
    PyErr_Format(PyExc_TypeError, "expected %R, but got %R", Box<T>::type, Py_TYPE(object));
    throw Raised();
  }
  return *reinterpret_cast<Box<T> *>(object)->value;
}

template <typename T>
Object box(std::unique_ptr<T> value, PyObject *lender = nullptr) {
  Object object(PyType_GenericAlloc(Box<T>::type, 0));
  auto *made = reinterpret_cast<Box<T> *>(object.get());
  made->value = value.release();
  made->lender = Py_XNewRef(lender);
  return object;
}

template <typename T, template <typename...> typename Kind>
constexpr bool kIs = false;
template <template <typename...> typename Kind, typename... Parts>
constexpr bool kIs<Kind<Parts...>, Kind> = true;

template <typename T>
Object toPython(T value) {
  if constexpr (std::is_integral_v<T>) {
    return Object(PyLong_FromLongLong(static_cast<long long>(value)));
  } else if constexpr (std::is_same_v<T, std::string>) {
    return Object(PyUnicode_DecodeUTF8(value.data(), std::ssize(value), "replace"));
  } else if constexpr (std::is_same_v<T, Bytes>) {
    return Object(PyBytes_FromStringAndSize(value.contents.data(), std::ssize(value.contents)));
  } else if constexpr (kIs<T, std::pair>) {
    return Object(PyTuple_Pack(2, toPython(std::move(value.first)).get(),
                               toPython(std::move(value.second)).get()));
  } else if constexpr (kIs<T, std::vector> || kIs<T, std::map>) {
    Object list(PyList_New(0));
    for (auto &each : value)
      PyList_Append(list.get(), toPython(std::move(each)).get());
    requireNoError();
    return kIs<T, std::map> ? Object(PyObject_CallFunctionObjArgs(
                                  reinterpret_cast<PyObject *>(&PyDict_Type), list.get(), nullptr))
                            : std::move(list);
  } else if constexpr (kIs<T, std::unique_ptr>) {
    return box(std::move(value));
  } else {
    return box(std::make_unique<T>(std::move(value)));
  }
}

/// A function that any thread may call, for as long as `callable` lives.
inline std::function<void(const std::string &)> callbackTo(PyObject *callable) {
  return [callable](const std::string &text) {
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunctionObjArgs(callable, toPython(text).get(), nullptr);
    if (!result)
      PyErr_WriteUnraisable(callable);
    Py_XDECREF(result);
    PyGILState_Release(state);
  };
}

template <typename T>
T fromPython(PyObject *object) {
  if constexpr (std::is_arithmetic_v<T>) {
    T number = std::is_integral_v<T> ? static_cast<T>(PyLong_AsLongLong(object))
                                     : static_cast<T>(PyFloat_AsDouble(object));
    requireNoError();
    return number;
  } else if constexpr (std::is_same_v<T, std::string>) {
    Object bytes(PyUnicode_AsEncodedString(object, "utf-8", "surrogateescape"));
    return {PyBytes_AsString(bytes.get()), static_cast<size_t>(PyBytes_Size(bytes.get()))};
  } else if constexpr (kIs<T, std::pair>) {
    return {fromPython<std::remove_const_t<typename T::first_type>>(
                Object(PySequence_GetItem(object, 0)).get()),
            fromPython<typename T::second_type>(Object(PySequence_GetItem(object, 1)).get())};
  } else if constexpr (kIs<T, std::vector> || kIs<T, std::set> || kIs<T, std::map>) {
    Object items(kIs<T, std::map> ? PyMapping_Items(object) : PySequence_List(object));
    T all;
    for (Py_ssize_t index = 0; index < PyList_Size(items.get()); ++index)
      all.insert(all.end(), fromPython<typename T::value_type>(PyList_GetItem(items.get(), index)));
    return all;
  } else if constexpr (kIs<T, std::variant>) {
    // A setting: a switch, a number, a text, or else a table.
    if (PyBool_Check(object))
      return object == Py_True;
    if (PyLong_Check(object))
      return fromPython<int64_t>(object);
    if (PyFloat_Check(object))
      return fromPython<double>(object);
    if (PyUnicode_Check(object))
      return fromPython<std::string>(object);
    return fromPython<std::variant_alternative_t<std::variant_size_v<T> - 1, T>>(object);
  } else if constexpr (kIs<T, std::function>) {
    return callbackTo(object);
  } else {
    return unbox<T>(object);
  }
}

} // namespace mw::python
