// Loaded code, and where its launches go: to a stream or into a graph.
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>

#include "launches.hpp"

namespace cunest::bindings {
namespace {

struct PyGraph {
    Moves moves_in(const PyNest& nest) const {
        const auto found = uses.find(&nest);
        return found == uses.end() ? Moves::kNothing : found->second.moves;
    }

    const std::shared_ptr<Graph> graph = std::make_shared<Graph>();
    std::map<const PyNest*, Use> uses;
    std::map<const PyModule*, nb::object> modules;
    nb::list lookups = new_list();  // see views/lookups.py
};

// It holds a reference, which `record_in` drops.
thread_local PyObject* recorded_graph = nullptr;

void record_in(nb::handle graph) {
    Py_XSETREF(recorded_graph, graph.is_none() ? nullptr : graph.inc_ref().ptr());
    waiting() = recorded_graph ? Waiting::kRefused : Waiting::kAllowed;
}

// Call this with the nests held, just ahead of the kernel.
void note_moves(const std::vector<Use>& uses) {
    for (const Use& use : uses) {
        if (use.seen && *use.seen != use.nest->moves()) throw Moved(uses);
    }
    for (const Use& use : uses) use.nest->note(use.moves);
}

void record(PyGraph& graph, PyFunction& function, Launch& launch, const std::vector<Use>& uses) {
    const PyModule& module = *nb::inst_ptr<PyModule>(function.module);
    // Only variables lead a kernel to a heap that is not its owner.
    if (!module.has_variables) launch.module_heap = nullptr;
    without_gil([&] { graph.graph->record(function.function, launch); });
    graph.modules.emplace(&module, function.module);
    for (const Use& use : uses) {
        Moves& moves = graph.uses.emplace(use.nest, use).first->second.moves;
        moves = std::max(moves, use.moves);
    }
}

// `check` looks up again the addresses that were recorded.
void replay(PyGraph& self, Stream stream, nb::handle check) {
    for (const auto& [module, held] : self.modules) {
        module->module->context.device.read_environment();
        if (!module->superseded || !module->has_variables) continue;
        fail(Error::kArgument,
             "a module of this graph has moved its variables to a new build, for a template; name "
             "that instance before the graph is recorded");
    }
    retry_if_moved([&] {
        std::vector<Use> uses;
        for (const auto& [nest, use] : self.uses) {
            uses.push_back({use.held, use.nest, use.moves});
            if (self.lookups.size()) uses.back().seen = nest->moves();
        }
        if (self.lookups.size()) call(check);
        without_gil([&] { self.graph->launch(stream, [&] { note_moves(uses); }); });
    });
    release_dropped();
}

void launch(PyFunction& self, Dim3 grid, Dim3 block, Stream stream, nb::bytes params) {
    Launch launch{configure(grid, block, 0, stream)};
    launch.config.params = params.data(), launch.config.param_bytes = params.size();
    self.function.module->context.device.read_environment();
    without_gil([&] { self.function.module->launch(self.function, launch); });
}

void launch_on(PyFunction& self, nb::list nests, Dim3 grid, Dim3 block, Stream stream,
               nb::handle make_params) {
    retry_if_moved([&] {
        std::vector<Use> uses;
        for (nb::handle held : nests) {
            PyNest* nest = &nb::cast<PyNest&>(held);
            uses.push_back({nb::borrow(held), nest, Moves::kAll, nest->moves()});
        }
        const auto params = nb::cast<nb::bytes>(call(make_params));
        Launch launch{configure(grid, block, 0, stream)};
        launch.config.params = params.data(), launch.config.param_bytes = params.size();
        launch.config.runs_whole = true;
        launch.owner = uses.at(0).nest->nest.get();
        submit(self, launch, uses);
    });
}

struct Lookup {
    Waiting outer;
};

}  // namespace

void submit(PyFunction& function, Launch& launch, const std::vector<Use>& uses,
            const Producers& producers) {
    launch.nests.reserve(uses.size() + 1);
    for (const Use& use : uses) {
        if (use.ordered) launch.nests.push_back(use.nest->nest.get());
    }
    if (recorded_graph)
        return record(*nb::inst_ptr<PyGraph>(recorded_graph), function, launch, uses);

    Module& module = *function.function.module;
    Device& device = module.context.device;
    const Stream stream = launch.config.stream;
    device.read_environment();
    launch.once_held = [&] { note_moves(uses); };
    without_gil([&] {
        if (!producers.followed.empty()) device.is_capturing(stream);  // it checks the handle
        for (Stream producer : producers.followed) device.order(stream, device.record(producer));
        module.launch(function.function, launch);
        for (Stream producer : producers.held_back) device.order(producer, device.record(stream));
    });
    for (const Use& use : uses) {
        Moves& unseen = use.nest->moved_by_replays;
        if (launch.captured) unseen = std::max(unseen, use.moves);
    }
    release_dropped();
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
        .def_prop_ro("max_threads", [](PyFunction& f) { return f.function.kernel.max_threads; })
        .def_prop_ro("max_shared",
                     [](PyFunction& f) { return f.function.kernel.max_dynamic_shared; })
        .def("launch", &launch)
        .def("launch_on", &launch_on);

    nb::class_<PyGraph>(m, "Graph")
        .def(nb::init<>())
        .def_ro("lookups", &PyGraph::lookups)
        .def("moves_in", &PyGraph::moves_in)
        .def("launch", &replay);
    m.def("record_in", &record_in, nb::arg().none());
    m.def("recording", [] { return nb::borrow(recorded_graph ? recorded_graph : Py_None); });

    nb::class_<Lookup> lookup(m, "Lookup");
    def_with(
        lookup.def(nb::init<>()),
        [](Lookup& self) { self.outer = std::exchange(waiting(), Waiting::kLookup); },
        [](Lookup& self, bool) { waiting() = self.outer; });
}

}  // namespace cunest::bindings
