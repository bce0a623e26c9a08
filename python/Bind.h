// Makes Python's functions, methods and classes of ours.
#pragma once

#include "python/Convert.h"
#include "support/Error.h"

#include <tuple>
#include <utility>

namespace mw::python {

inline PyObject *inputError = nullptr, *runError = nullptr;

/// What `work` gives, or null with its exception as Python's.
inline PyObject *guarded(const std::function<Object()> &work) {
  auto raise = [](PyObject *kind, const std::exception &error) {
    PyErr_SetObject(kind, toPython(std::string(error.what())).get());
  };
  try {
    return work().release();
  } catch (const Raised &) {
    return nullptr;
  } catch (const InputError &error) {
    raise(inputError, error);
  } catch (const RunError &error) {
    raise(runError, error);
  } catch (const std::bad_alloc &) {
    PyErr_NoMemory();
  } catch (const std::exception &error) {
    raise(PyExc_RuntimeError, error);
  }
  return nullptr;
}

template <typename... Parameters>
std::tuple<std::decay_t<Parameters>...> readArguments(PyObject *given) {
  if (PyTuple_Size(given) != sizeof...(Parameters)) {
    PyErr_Format(PyExc_TypeError, "expected %zu arguments", sizeof...(Parameters));
    throw Raised();
  }
  [[maybe_unused]] Py_ssize_t next = 0;
  return {fromPython<std::decay_t<Parameters>>(PyTuple_GetItem(given, next++))...};
}

/// Other threads of Python run during `work`.
template <typename Work>
Object withoutGil(Work work) {
  auto released = [&] {
    std::unique_ptr<PyThreadState, void (*)(PyThreadState *)> saved(PyEval_SaveThread(),
                                                                    PyEval_RestoreThread);
    return work();
  };
  if constexpr (std::is_void_v<decltype(work())>) {
    released();
    return Object(Py_NewRef(Py_None));
  } else {
    return toPython(released());
  }
}

template <typename Result, typename... Parameters>
Object call(Result (*function)(Parameters...), PyObject *, PyObject *given) {
  auto arguments = readArguments<Parameters...>(given);
  return withoutGil([&] { return std::apply(function, arguments); });
}

template <typename Class, typename... Parameters>
Object callMember(auto member, PyObject *self, PyObject *given) {
  auto arguments =
      std::tuple_cat(std::tuple(&unbox<Class>(self)), readArguments<Parameters...>(given));
  return withoutGil([&] { return std::apply(member, arguments); });
}

template <typename Result, typename Class, typename... Parameters>
Object call(Result (Class::*member)(Parameters...), PyObject *self, PyObject *given) {
  return callMember<Class, Parameters...>(member, self, given);
}

template <typename Result, typename Class, typename... Parameters>
Object call(Result (Class::*member)(Parameters...) const, PyObject *self, PyObject *given) {
  return callMember<Class, Parameters...>(member, self, given);
}

/// A function or a member function, which runs without the GIL.
template <auto Callee>
PyMethodDef function(const char *name) {
  return {name,
          [](PyObject *self, PyObject *given) {
            return guarded([&] { return call(Callee, self, given); });
          },
          METH_VARARGS};
}

/// An attribute that is what `Read` makes of the object.
template <typename Class, auto Read>
PyGetSetDef property(const char *name) {
  return {name, [](PyObject *self, void *) {
            return guarded([&] { return toPython(std::invoke(Read, unbox<Class>(self))); });
          }};
}

/// Only a class with `Py_tp_new` among its `slots` can be made from Python.
template <typename Class>
void addClass(PyObject *module, const char *name, std::vector<PyMethodDef> methods,
              std::vector<PyGetSetDef> properties, std::vector<PyType_Slot> slots = {}) {
  // Python keeps pointers to these.
  static std::vector<PyMethodDef> keptMethods = std::move(methods);
  static std::vector<PyGetSetDef> keptProperties = std::move(properties);
  keptMethods.emplace_back();
  keptProperties.emplace_back();
  destructor destroy = [](PyObject *self) {
    auto *object = reinterpret_cast<Box<Class> *>(self);
    delete object->value;
    Py_XDECREF(object->lender);
    PyObject_Free(self);
    Py_DecRef(reinterpret_cast<PyObject *>(Box<Class>::type));
  };
  unsigned flags = slots.empty() ? Py_TPFLAGS_DISALLOW_INSTANTIATION : 0;
  slots.insert(slots.end(), {{Py_tp_methods, keptMethods.data()},
                             {Py_tp_getset, keptProperties.data()},
                             {Py_tp_dealloc, reinterpret_cast<void *>(destroy)},
                             {}});
  PyType_Spec spec{name, sizeof(Box<Class>), 0, flags, slots.data()};
  Box<Class>::type = reinterpret_cast<PyTypeObject *>(Object(PyType_FromSpec(&spec)).release());
  PyModule_AddType(module, Box<Class>::type);
  requireNoError();
}

inline PyObject *addException(PyObject *module, const char *name, PyObject *base) {
  PyObject *type = Object(PyErr_NewException(name, base, nullptr)).release();
  PyModule_AddType(module, reinterpret_cast<PyTypeObject *>(type));
  requireNoError();
  return type;
}

} // namespace mw::python
