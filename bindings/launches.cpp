// The one launch path. Numbers, and nests of a type that a parameter has taken before, are bound
// here. Any other argument goes to its parameter's binder, in kernels/parameters.py.
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "core/nest/module.hpp"
#include "nests.hpp"
#include "scalars.hpp"

namespace cunest::bindings {
namespace {

using Dim3 = std::array<u32, 3>;

struct PyModule {
    std::shared_ptr<Module> module;
    nb::object heap = nb::none();  // a `PyNest`, once there is one
    bool has_variables = false, superseded = false;
};

struct PyFunction {
    Function function;
    nb::object module;
};

// How much of a nest's data a kernel may move, through one argument.
enum class Moves { kNothing, kItems, kAll };

struct Parameter {
    u64 offset, size;
    std::optional<Code> code;  // of a number
    // The type of the last nest that it took whole, and of the last whose elements it took.
    nb::object whole{}, listed{};
    Moves through_listed = Moves::kNothing;
};

struct Use {
    nb::object held;
    PyNest* nest;
    Moves moves;
};

// What the binders see of a launch, and what they find that it needs.
struct Arguments {
    nb::object values, owner;
    Stream stream;
    std::vector<Use> uses{};
    nb::list kept = nb::borrow<nb::list>(own(PyList_New(0)));
    std::vector<Stream> producers{};  // of arrays: their later work must follow the kernel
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
    std::vector<nb::object> functions{};  // each lasts as long as this, so references stay good
};

// One launch, from its arguments to the queued kernel.
class Binding {
public:
    Binding(Launcher& launcher, const LaunchConfig& config, nb::handle args, nb::handle owner)
        : launcher_(launcher),
          config_(config),
          args_(args),
          owner_(owner),
          params_(launcher.bytes) {}

    void run() {
        const size_t count = launcher_.parameters.size();
        for (size_t i = 0; i < count; ++i) {
            if (!bind_quickly(launcher_.parameters[i], PyTuple_GET_ITEM(args_.ptr(), i))) ask(i);
        }
        PyNest* owner = uses_.empty() ? nullptr : uses_[0].nest;
        if (!owner_.is_none()) owner = bind_owner();
        Context& context = owner ? owner->nest->context : context_of(launcher_.on_gpu, {});
        PyFunction& function = launcher_.function_on(context, owner);
        const PyModule& module = *nb::inst_ptr<PyModule>(function.module);
        const nb::object heap_held = module.heap;
        PyNest* heap = Launcher::open_heap(module);
        if (!owner && !heap) fail(Error::kClosed, "the module's heap was closed meanwhile");

        Launch launch{config_};
        launch.config.params = params_.data(), launch.config.param_bytes = params_.size();
        launch.owner = (owner ? owner : heap)->nest.get();
        launch.module_heap = heap ? heap->nest.get() : nullptr;
        launch.nests.reserve(uses_.size() + 2);
        launch.nests.push_back(launch.owner);
        for (const Use& use : uses_) launch.nests.push_back(use.nest->nest.get());
        if (arguments_ && arguments().kept.size()) launch.arguments = keep(arguments().kept);
        context.device.read_environment();
        without_gil([&] {
            module.module->launch(function.function, launch);
            if (!arguments_ || arguments().producers.empty()) return;
            const EventPtr end = context.device.record(config_.stream);
            for (Stream producer : arguments().producers) context.device.order(producer, end);
        });
        // After the launch, so that no other thread can remember an older address.
        for (const Use& use : uses_) forget_moved(use);
    }

private:
    Arguments& arguments() { return *nb::inst_ptr<Arguments>(arguments_); }

    nb::object nest_in(nb::handle value) const {
        if (!value.type().is(launcher_.nest_class)) return {};
        return own(PyObject_GenericGetAttr(value.ptr(), launcher_.nest_attribute.ptr()));
    }

    bool bind_quickly(const Parameter& parameter, PyObject* value) {
        char* at = params_.data() + parameter.offset;
        if (parameter.code) return store_scalar(*parameter.code, at, value);
        const nb::object held = nest_in(value);
        if (!held) return false;
        PyNest* nest = nb::inst_ptr<PyNest>(held);
        if (nest->type.is(parameter.whole)) {
            store(at, nest->address);
            uses_.push_back({held, nest, Moves::kAll});
            return true;
        }
        if (!nest->type.is(parameter.listed)) return false;
        const nb::handle elements = PyDict_GetItem(nest->known.ptr(), Py_None);
        if (!elements) return false;
        store(at, nb::cast<u64>(elements[0]));
        uses_.push_back({held, nest, parameter.through_listed});
        return true;
    }

    // The position after the last parameter's stands for the owner.
    nb::object call_binder(size_t position) {
        if (!arguments_) {
            arguments_ = nb::cast(Arguments{nb::borrow(args_), nb::borrow(owner_), config_.stream});
        }
        arguments().by_type.reset();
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
        if (!arguments().by_type || !nest_in(PyTuple_GET_ITEM(args_.ptr(), position))) return;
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

    static void forget_moved(const Use& use) {
        nb::dict& known = use.nest->known;
        if (use.moves == Moves::kNothing || !known.size()) return;
        const nb::object root = nb::borrow(PyDict_GetItem(known.ptr(), Py_None));
        const bool stays = root && use.moves == Moves::kItems;
        if (stays && known.size() == 1) return;
        known.clear();
        if (stays) known[nb::none()] = root;
    }

    Launcher& launcher_;
    const LaunchConfig& config_;
    const nb::handle args_, owner_;
    std::vector<char> params_;
    std::vector<Use> uses_;
    nb::object arguments_;
};

// What `kernel[grid, block]` gives.
struct Configured {
    nb::object launcher, stream;  // the user's stream is kept alive
    LaunchConfig config;

    void operator()(nb::args args, nb::kwargs keywords) const {
        Launcher& self = *nb::inst_ptr<Launcher>(launcher);
        const auto refuse = [&](const std::string& problem) {
            fail(Error::kArgument, self.signature + ": " + problem);
        };
        nb::handle owner = Py_None;
        for (const auto [name, value] : keywords) {
            if (PyUnicode_CompareWithASCIIString(name.ptr(), "owner")) {
                refuse(std::string("has no keyword ") + nb::repr(name).c_str() +
                       "; arguments go by position, and a stream goes in kernel[grid, block, "
                       "stream] or kernel.forall(n, stream)");
            }
            owner = value;
        }
        if (args.size() != self.parameters.size()) {
            refuse("takes " + std::to_string(self.parameters.size()) + " argument(s), got " +
                   std::to_string(args.size()));
        }
        try {
            Binding(self, config, args, owner).run();
        } catch (const Error& error) {
            if (error.kind != Error::kArgument) throw;
            refuse(error.what());
        }
        release_dropped();
    }
};

LaunchConfig configure(Dim3 grid, Dim3 block, u32 shared, Stream stream) {
    return {{grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, shared, 0, stream};
}

void bind_modules(nb::module_& m) {
    nb::class_<PyModule> module(m, "Module");
    module.def_rw("heap", &PyModule::heap, nb::arg().none())
        .def_rw("has_variables", &PyModule::has_variables)
        .def_rw("superseded", &PyModule::superseded);
    module.def("__init__", [](PyModule* self, Context& context, nb::bytes bytes) {
        const std::string image(bytes.c_str(), bytes.size());
        new (self) PyModule{without_gil([&] { return Module::load(context, image); })};
    });
    module.def("function", [](nb::pointer_and_handle<PyModule> self, const std::string& symbol) {
        auto found = without_gil([&] { return self.p->module->function(symbol); });
        return PyFunction{std::move(found.value()), nb::borrow(self.h)};
    });
    module.def("variable", [](PyModule& self, const std::string& symbol) {
        const auto found = without_gil([&] { return self.module->variable(symbol); });
        return found ? nb::object(nb::make_tuple(found->address, found->size)) : nb::none();
    });

    nb::class_<PyFunction>(m, "Function")
        .def_prop_ro("max_threads",
                     [](PyFunction& self) { return self.function.kernel.max_threads; })
        .def_prop_ro("max_shared",
                     [](PyFunction& self) { return self.function.kernel.max_dynamic_shared; })
        .def("launch",
             [](PyFunction& self, Dim3 grid, Dim3 block, Stream stream, nb::bytes params) {
                 Launch launch{configure(grid, block, 0, stream)};
                 launch.config.params = params.data(), launch.config.param_bytes = params.size();
                 self.function.module->context.device.read_environment();
                 without_gil([&] { self.function.module->launch(self.function, launch); });
             })
        .def("launch_on", [](PyFunction& self, nb::list nests, Dim3 grid, Dim3 block, Stream stream,
                             nb::bytes params) {
            Launch launch{configure(grid, block, 0, stream)};
            launch.config.params = params.data(), launch.config.param_bytes = params.size();
            for (nb::handle nest : nests)
                launch.nests.push_back(nb::cast<PyNest&>(nest).nest.get());
            launch.owner = launch.nests.at(0);
            self.function.module->context.device.read_environment();
            without_gil([&] {
                const Interruptible never(nullptr);  // the CPU would stop with items half moved
                self.function.module->launch(self.function, launch);
            });
            for (nb::handle nest : nests) nb::cast<PyNest&>(nest).known.clear();
        });
}

}  // namespace

void bind_launches(nb::module_& m) {
    bind_modules(m);
    nb::enum_<Moves>(m, "Moves")
        .value("NOTHING", Moves::kNothing)
        .value("ITEMS", Moves::kItems)
        .value("ALL", Moves::kAll);
    nb::class_<Arguments>(m, "Arguments")
        .def_ro("values", &Arguments::values)
        .def_ro("owner", &Arguments::owner)
        .def_ro("stream", &Arguments::stream)
        .def_ro("kept", &Arguments::kept)
        .def("hold_back", [](Arguments& self, Stream stream) { self.producers.push_back(stream); })
        .def("take_type", [](Arguments& self, bool whole) { self.by_type = whole; })
        .def("use", [](Arguments& self, nb::pointer_and_handle<PyNest> nest, Moves moves) {
            self.uses.push_back({nb::borrow(nest.h), nest.p, moves});
        });
    nb::class_<Configured>(m, "Configured").def("__call__", &Configured::operator());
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
