// The core's nests as Python holds them.
#pragma once

#include "core/copy/reader.hpp"
#include "core/process.hpp"
#include "python.hpp"

namespace cunest::bindings {

// With no index, that of this thread's current GPU.
Context& context_of(bool on_gpu, std::optional<int> index);

constexpr Blocking kBlocking = without_gil<std::function<void()>>;

// How much of a nest's data a kernel may move, through one argument. Each includes the one before.
enum class Moves { kNothing, kItems, kAll };

// The nest is closed when Python drops this.
struct PyNest {
    PyNest(Context& context, std::optional<u64> limit, bool rootless)
        : device(nb::cast(&context, nb::rv_policy::reference)),
          nest(without_gil([&] { return context.open_nest(limit, rootless); })) {}
    PyNest(const PyNest&) = delete;
    ~PyNest() { close(); }

    void close() { nest->close(), release_dropped(); }
    void borrow(u64 at, u64 bytes, nb::object lender) { nest->borrow({at, bytes}, keep(lender)); }

    // Whatever may move data calls this while it holds the nest. It needs no GIL.
    void note(Moves moved) {
        if (moved == Moves::kAll) ++root_moves_;
        if (moved != Moves::kNothing) ++moves_;
    }
    u64 moves() const { return moves_; }

    // Addresses that were looked up since the data last moved. The key None has the `Elements` of
    // the root.
    nb::dict& known() {
        const u64 moves = moves_, root_moves = root_moves_;
        if (std::exchange(known_at_, moves) == moves) return known_;
        const nb::object root = nb::borrow(PyDict_GetItem(known_.ptr(), Py_None));
        const bool stays = std::exchange(root_known_at_, root_moves) == root_moves && root;
        if (known_.size() > stays) known_.clear();
        if (stays && !known_.size()) known_[nb::none()] = root;
        return known_;
    }

    nb::object type = nb::none();  // of the root
    u64 address = 0;
    Moves moved_by_replays = Moves::kNothing;  // of other libraries' graphs, which are never seen
    nb::object source = nb::none();            // see interop/arrow_schema.py
    nb::object followed = nb::none();          // see views/place.py
    const nb::object device;

private:
    nb::dict known_ = new_dict();
    std::atomic<u64> moves_{0}, root_moves_{0};
    u64 known_at_ = 0, root_known_at_ = 0;

public:
    const std::shared_ptr<Nest> nest;  // last, so that nothing can fail once it is open
};

// Holds a nest idle for a `with` statement, and reads it.
struct PyReader {
    Reader& reader() {
        if (!hold) throw std::logic_error("a reader is used outside its `with` statement");
        if (!made) made = std::make_unique<Reader>(*nest, kBlocking);
        return *made;
    }

    std::shared_ptr<Nest> nest;
    bool may_block;
    nb::object then;  // makes what `with` gives, from this
    Hold hold{};
    std::unique_ptr<Reader> made{};
};

// Keeps a nest's memory for another library.
struct Pin {
    Keep keep;
};

// Makes a context manager. `leave` learns whether an exception is passing. These are Python's own
// kind of method, since nanobind crashes if it has no memory to bind one of its own.
template <class T, class Enter, class Leave>
void def_with(nb::class_<T>& cls, Enter enter, Leave leave) {
    const auto exit = [=](T& self, nb::handle error, nb::handle, nb::handle) {
        leave(self, !error.is_none());
    };
    const auto any = nb::arg().none();
    cls.attr("__enter__") = own(PyInstanceMethod_New(nb::cpp_function(enter).ptr()));
    cls.attr("__exit__") =
        own(PyInstanceMethod_New(nb::cpp_function(exit, any, any, any, any).ptr()));
}

}  // namespace cunest::bindings
