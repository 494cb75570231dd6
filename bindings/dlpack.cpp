// DLPack capsules: reading another library's, and making our own. The structs are dlpack.h's.
#include <nanobind/stl/array.h>
#include <nanobind/stl/vector.h>

#include "nests.hpp"

namespace cunest::bindings {
namespace {

struct Tensor {
    u64 data;
    int device_type, device_id, ndim;
    u8 code, bits;
    u16 lanes;
    i64 *shape, *strides;
    u64 byte_offset;
};

struct Unversioned {
    static constexpr const char* kName = "dltensor";
    Tensor tensor;
    void* context;
    void (*deleter)(Unversioned*);
};

struct Versioned {
    static constexpr const char* kName = "dltensor_versioned";
    u32 major, minor;
    void* context;
    void (*deleter)(Versioned*);
    u64 flags;
    Tensor tensor;
};

template <class Managed>
Managed* unused(PyObject* capsule) {
    if (!PyCapsule_IsValid(capsule, Managed::kName)) return nullptr;
    return static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kName));
}

nb::tuple read(nb::handle capsule) {
    const Versioned* versioned = unused<Versioned>(capsule.ptr());
    const Unversioned* plain = unused<Unversioned>(capsule.ptr());
    if (!versioned && !plain)
        fail(Error::kArgument, "__dlpack__ did not return an unused DLPack capsule");
    if (versioned && versioned->major != 1) {
        fail(Error::kArgument, "the array uses DLPack " + std::to_string(versioned->major) +
                                   ", and cunest reads DLPack 1");
    }
    const Tensor& t = versioned ? versioned->tensor : plain->tensor;
    const auto list = [&](i64* values) {
        return std::vector(values, values + (values ? t.ndim : 0));
    };
    return nb::make_tuple(t.data + t.byte_offset, list(t.shape), list(t.strides), t.code, t.bits,
                          t.lanes, versioned ? versioned->flags : 0);
}

// The deleter needs no GIL, so it is safe on any thread and while Python shuts down.
template <class Managed>
nb::object wrap(Managed header, std::vector<i64> shape, std::vector<i64> strides, Keep memory) {
    struct Export {
        Managed managed;
        std::vector<i64> shape, strides;
        Keep memory;
    };
    auto made = std::make_unique<Export>(Export{header, shape, strides, std::move(memory)});
    made->managed.tensor.shape = made->shape.data();
    made->managed.tensor.strides = made->strides.data();
    made->managed.context = made.get();
    made->managed.deleter = [](Managed* self) { delete static_cast<Export*>(self->context); };
    nb::object capsule = own(PyCapsule_New(&made->managed, Managed::kName, [](PyObject* self) {
        if (Managed* managed = unused<Managed>(self)) managed->deleter(managed);
    }));
    made.release();
    return capsule;
}

nb::object write(u64 address, const std::vector<i64>& shape, const std::vector<i64>& strides,
                 u8 code, u8 bits, std::array<int, 2> device, nb::object owner, bool versioned,
                 u64 flags) {
    const Tensor tensor{address, device[0], device[1], int(shape.size()), code, bits, 1, {}, {}, 0};
    const Keep memory = nb::isinstance<Pin>(owner) ? nb::cast<Pin&>(owner).keep : keep(owner);
    return versioned ? wrap(Versioned{1, 0, {}, {}, flags, tensor}, shape, strides, memory)
                     : wrap(Unversioned{tensor, {}, {}}, shape, strides, memory);
}

}  // namespace

void bind_dlpack(nb::module_& m) {
    m.def("read_dlpack", &read, nb::arg().none());
    m.def("write_dlpack", &write);
}

}  // namespace cunest::bindings
