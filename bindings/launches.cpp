// Binds a launch's arguments. Numbers are bound here, and so are nests and arrays that are like the
// last that their parameter took. Any other goes to its binder, in kernels/parameters.py.
#include "launches.hpp"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>

#include "scalars.hpp"

namespace cunest::bindings {
namespace {

// The last array of another library that a parameter took: see devices/quick_arrays.py.
struct KnownArray {
    nb::object type, read;
    const Context* context;
    std::string bytes{};  // of the parameter, which start with the address
};

struct Parameter {
    u64 offset, size;
    std::optional<Code> code;  // of a number
    // The types of the last nest that was passed as its root, and as a pointer to its elements.
    nb::object whole{}, listed{};
    Moves through_listed = Moves::kNothing;
    KnownArray array{};
};

// What the binders see of a launch, and what they find that it needs.
struct Arguments {
    nb::object values, owner;
    Stream stream;
    std::vector<Use> uses{};
    nb::list kept = new_list();
    std::vector<Stream> held_back{};
    KnownArray array{};
    // Whether the last use is of the root (kAll) or of its elements, in a way that its type
    // decides.
    std::optional<bool> by_type{};
};

struct Launcher {
    PyFunction& function_on(Context& context, bool has_owner) {
        for (const nb::object& each : functions) {
            PyFunction& function = *nb::inst_ptr<PyFunction>(each);
            const PyModule& module = *nb::inst_ptr<PyModule>(function.module);
            if (&module.module->context != &context || module.superseded) continue;
            if (open_heap(module) || (has_owner && !module.has_variables)) return function;
        }
        const nb::object device = nb::cast(&context, nb::rv_policy::reference);
        const nb::object found = call(resolve, device, has_owner);
        for (nb::object& each : functions) {
            if (each.is(found)) return *nb::inst_ptr<PyFunction>(found);
        }
        return nb::cast<PyFunction&>(functions.emplace_back(found));
    }

    static PyNest* open_heap(const PyModule& module) {
        PyNest* heap = module.heap.is_none() ? nullptr : nb::inst_ptr<PyNest>(module.heap);
        return heap && !heap->nest->closed() ? heap : nullptr;
    }

    std::string signature;
    bool on_gpu;
    nb::object nest_class, nest_attribute;  // the public `Nest`, and where it has its `PyNest`
    nb::object bind, resolve;
    std::vector<Parameter> parameters{};
    u64 bytes = 0;
    std::optional<u64> threads_at{};      // a Python kernel's `detail::Threads`
    size_t owner_at = 0;                  // the owner is the first nest from this argument on
    std::vector<nb::object> functions{};  // each lasts as long as this, so references stay good
};

// What `kernel[grid, block]` gives.
struct Configured {
    nb::object launcher, stream;  // the user's stream is kept alive
    LaunchConfig config;
    // For `config.covers`: the nest, what gives the address at each launch, and the function.
    nb::object covered{}, locate{}, sizer{};
    u64 threads = ~u64(0);
};

// One launch, from its arguments to the queued kernel.
class Binding {
public:
    Binding(const Configured& shape, nb::handle args, nb::handle owner)
        : launcher_(*nb::inst_ptr<Launcher>(shape.launcher)),
          config_(shape.config),
          shape_(shape),
          args_(args),
          owner_(owner),
          params_(launcher_.bytes, 0) {}

    void run() {
        const size_t count = launcher_.parameters.size();
        uses_.reserve(count + 3);
        size_t uses_before = 0;
        for (size_t i = 0; i < count; ++i) {
            if (i == launcher_.owner_at) uses_before = uses_.size();
            if (!bind_quickly(launcher_.parameters[i], argument(i))) ask(i);
        }
        Launch launch{config_};
        PyNest* owner = uses_.size() > uses_before ? uses_[uses_before].nest : nullptr;
        if (!owner_.is_none()) owner = bind_owner();
        if (shape_.covered) cover(launch.config);
        if (launcher_.threads_at) {
            const auto& covers = launch.config.covers;
            store(&params_[*launcher_.threads_at],
                  detail::Threads{shape_.threads, covers.address, covers.kind});
        }
        PyNest* first = owner || uses_.empty() ? owner : uses_[0].nest;
        Context& context = first ? first->nest->context : context_of(launcher_.on_gpu, {});
        // The binder refuses an array on another device, in its own words.
        for (size_t i = 0; arrays_on_ && (arrays_on_ != &context || mixed_) && i < count; ++i) {
            if (launcher_.parameters[i].array.type) ask(i);
        }
        PyFunction& function = launcher_.function_on(context, owner);
        const PyModule& module = *nb::inst_ptr<PyModule>(function.module);
        const nb::object heap_held = module.heap;
        PyNest* heap = Launcher::open_heap(module);
        if (!owner && !heap) fail(Error::kClosed, "the module's heap was closed meanwhile");
        if (heap) {
            const Moves moves = module.has_variables ? Moves::kAll : Moves::kNothing;
            uses_.push_back({heap_held, heap, moves, {}, !owner});
        }
        if (!owner) owner = heap;

        launch.config.params = params_.data(), launch.config.param_bytes = params_.size();
        launch.owner = owner->nest.get();
        launch.module_heap = heap ? heap->nest.get() : nullptr;
        if (arguments_) producers_.held_back = arguments().held_back;
        if (arguments_ && arguments().kept.size()) kept().append(arguments().kept);
        if (kept_) launch.arguments = keep(kept_);
        submit(function, launch, uses_, producers_);
    }

private:
    Arguments& arguments() { return *nb::inst_ptr<Arguments>(arguments_); }

    nb::handle argument(size_t position) const { return PyTuple_GET_ITEM(args_.ptr(), position); }

    nb::list kept() {
        if (!kept_) kept_ = new_list();
        return nb::borrow<nb::list>(kept_);
    }

    void cover(LaunchConfig& config) {
        PyNest* nest = nb::inst_ptr<PyNest>(shape_.covered);
        uses_.push_back({shape_.covered, nest, Moves::kNothing, nest->moves()});
        config.covers.address = nb::cast<u64>(call(shape_.locate));
    }

    bool bind_array(const KnownArray& known, nb::handle value, char* at) {
        // Another thread may replace `known` during the call.
        const nb::object read = known.read, found = call(read, value);
        if (found.is_none() || !read.is(known.read)) return false;
        std::memcpy(at, known.bytes.data(), known.bytes.size());
        store(at, nb::cast<u64>(found[0]));
        Stream producer = nb::cast<Stream>(found[1]);
        if (producer == kLegacyStream) producer = kDefaultStream;
        if (producer != config_.stream) producers_.followed.push_back(producer);
        mixed_ |= arrays_on_ && arrays_on_ != known.context;
        arrays_on_ = known.context;
        kept().append(value);
        return true;
    }

    nb::object nest_in(nb::handle value) const {
        if (!value.type().is(launcher_.nest_class)) return {};
        return own(PyObject_GenericGetAttr(value.ptr(), launcher_.nest_attribute.ptr()));
    }

    bool bind_quickly(const Parameter& parameter, nb::handle value) {
        char* at = params_.data() + parameter.offset;
        if (parameter.code) return store_scalar(*parameter.code, at, value.ptr());
        if (value.type().is(parameter.array.type)) return bind_array(parameter.array, value, at);
        const nb::object held = nest_in(value);
        if (!held) return false;
        PyNest* nest = nb::inst_ptr<PyNest>(held);
        if (nest->type.is(parameter.whole)) {
            store(at, nest->address);
            uses_.push_back({held, nest, Moves::kAll});
            return true;
        }
        // A graph must know of each address that it records.
        if (!nest->type.is(parameter.listed) || waiting() == Waiting::kRefused) return false;
        const u64 seen = nest->moves();
        const nb::handle elements = PyDict_GetItem(nest->known().ptr(), Py_None);
        if (!elements) return false;
        store(at, nb::cast<u64>(elements[0]));
        uses_.push_back({held, nest, parameter.through_listed, seen});
        return true;
    }

    // The position after the last parameter's stands for the owner.
    nb::object call_binder(size_t position) {
        if (!arguments_) {
            arguments_ = nb::cast(Arguments{nb::borrow(args_), nb::borrow(owner_), config_.stream});
        }
        arguments().by_type.reset();
        arguments().array = {};
        nb::object bound = call(launcher_.bind, position, arguments_);
        for (Use& use : std::exchange(arguments().uses, {})) uses_.push_back(std::move(use));
        return bound;
    }

    void ask(size_t position) {
        const nb::object bound = call_binder(position);
        const Bytes bytes(bound);
        Parameter& parameter = launcher_.parameters[position];
        std::memcpy(&params_[parameter.offset], bytes.data(),
                    std::min(bytes.size(), parameter.size));
        if (KnownArray& array = arguments().array; argument(position).type().is(array.type)) {
            array.bytes.assign(bytes.data(), parameter.size);
            std::swap(parameter.array, array);
        }
        if (!arguments().by_type || !nest_in(argument(position))) return;
        const Use& use = uses_.back();
        (*arguments().by_type ? parameter.whole : parameter.listed) = use.nest->type;
        if (!*arguments().by_type) parameter.through_listed = use.moves;
    }

    // An owner that is no argument may be reached through another nest's pointers.
    PyNest* bind_owner() {
        nb::object held = nest_in(owner_);
        if (!held) held = call_binder(launcher_.parameters.size());
        PyNest* nest = &nb::cast<PyNest&>(held);
        for (const Use& use : uses_) {
            if (use.nest == nest) return nest;
        }
        return uses_.emplace_back(Use{held, nest, Moves::kAll}).nest;
    }

    Launcher& launcher_;
    const LaunchConfig& config_;
    const Configured& shape_;
    const nb::handle args_, owner_;
    std::string params_;
    std::vector<Use> uses_;
    Producers producers_;
    const Context* arrays_on_ = nullptr;  // of those that were bound here, unless they are `mixed_`
    bool mixed_ = false;
    nb::object arguments_, kept_;
};

[[noreturn]] void refuse(const Configured& shape, const std::string& problem) {
    fail(Error::kArgument, nb::inst_ptr<Launcher>(shape.launcher)->signature + ": " + problem);
}

void launch(const Configured& shape, nb::args args, nb::handle owner) {
    const size_t count = nb::inst_ptr<Launcher>(shape.launcher)->parameters.size();
    if (args.size() != count) {
        refuse(shape, "takes " + std::to_string(count) + " argument(s), got " +
                          std::to_string(args.size()));
    }
    try {
        retry_if_moved([&] { Binding(shape, args, owner).run(); });
    } catch (const Error& error) {
        if (error.kind != Error::kArgument) throw;
        refuse(shape, error.what());
    }
}

void launch_with_keywords(const Configured& shape, nb::args args, nb::kwargs keywords) {
    for (const auto [name, value] : keywords) {
        if (!PyUnicode_CompareWithASCIIString(name.ptr(), "owner")) continue;
        refuse(shape, std::string("has no keyword ") + nb::repr(name).c_str() +
                          "; arguments go by position, and a stream goes in kernel[grid, block, "
                          "stream] or kernel.forall(n, stream)");
    }
    launch(shape, args, nb::object(keywords["owner"]));
}

Configured covering(Configured shape, nb::pointer_and_handle<PyNest> nest, nb::object locate,
                    u32 kind, nb::object sizer) {
    const Kernel* kernel =
        sizer.is_none() ? nullptr : &nb::cast<PyFunction&>(sizer).function.kernel;
    shape.config.covers = {0, kind, kernel};
    shape.covered = nb::borrow(nest.h), shape.locate = locate, shape.sizer = sizer;
    return shape;
}

void take_array(Arguments& self, nb::object type, nb::object read, const Context& context) {
    self.array = {type, read, &context};
}

}  // namespace

void bind_launches(nb::module_& m) {
    nb::enum_<Moves>(m, "Moves")
        .value("NOTHING", Moves::kNothing)
        .value("ITEMS", Moves::kItems)
        .value("ALL", Moves::kAll);
    nb::class_<Arguments>(m, "Arguments")
        .def_ro("values", &Arguments::values)
        .def_ro("owner", &Arguments::owner)
        .def_ro("stream", &Arguments::stream)
        .def_ro("kept", &Arguments::kept)
        .def("hold_back", [](Arguments& self, Stream stream) { self.held_back.push_back(stream); })
        .def("take_array", &take_array)
        .def("take_type", [](Arguments& self, bool whole) { self.by_type = whole; })
        .def("use", [](Arguments& self, nb::pointer_and_handle<PyNest> nest, Moves moves) {
            self.uses.push_back({nb::borrow(nest.h), nest.p, moves, nest.p->moves()});
        });
    nb::class_<Configured>(m, "Configured")
        .def("__call__",
             [](const Configured& shape, nb::args args) { launch(shape, args, Py_None); })
        .def("__call__", &launch_with_keywords)
        .def("counting",
             [](Configured shape, u64 threads) { return shape.threads = threads, shape; })
        .def("covering", &covering, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
    nb::class_<Launcher>(m, "Launcher")
        .def(nb::init<std::string, bool, nb::object, nb::object, nb::object, nb::object>())
        .def(
            "add_parameter",
            [](Launcher& self, u64 offset, u64 size, nb::handle dtype) {
                self.parameters.push_back(
                    {offset, size, dtype.is_none() ? std::nullopt : std::optional(code_of(dtype))});
                self.bytes = offset + size;
            },
            nb::arg(), nb::arg(), nb::arg().none())
        .def("for_python",
             [](Launcher& self, u64 offset, size_t owner) {
                 self.threads_at = offset, self.owner_at = owner;
                 self.bytes = offset + sizeof(detail::Threads);
             })
        .def(
            "configure",
            [](nb::handle self, Dim3 grid, Dim3 block, u32 shared, Stream handle,
               nb::handle stream) {
                return Configured{nb::borrow(self), nb::borrow(stream),
                                  configure(grid, block, shared, handle)};
            },
            nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace cunest::bindings
