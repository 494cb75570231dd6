// Which block each value of an upload gets, and the order in which blocks are filled.
#include "pack.hpp"

namespace cunest::bindings {
namespace {

[[noreturn]] void fail_held_twice() {
    fail(Error::kData,
         "a pointer leads to an object that is held by value in more than one place, so it has no "
         "single address");
}

// Python makes equal tuples of constants one object, so their identity means nothing. `budget`
// keeps a tuple that shares its parts many times over from being copied for each.
bool is_constant(PyObject* value, int& budget) {
    if (!PyTuple_CheckExact(value)) {
        return value == Py_None || PyLong_Check(value) || PyFloat_CheckExact(value) ||
               PyComplex_CheckExact(value) || PyUnicode_CheckExact(value) ||
               PyBytes_CheckExact(value);
    }
    for (Py_ssize_t i = 0; i < Py_SIZE(value); ++i) {
        if (--budget < 0 || !is_constant(PyTuple_GET_ITEM(value, i), budget)) return false;
    }
    return true;
}

}  // namespace

nb::tuple Packer::pack_root(nb::handle value) {
    const Node& node = plan_.root();
    u64 address;
    std::string header;
    if (node.form == Form::kObject) {
        const bool exact = Py_IS_TYPE(value.ptr(), node.python_class());
        const nb::object root = exact ? nb::borrow(value) : fit(value.ptr(), node);
        if (node.has_holders) holders_.start_target(root.ptr(), node);
        address = target_address(root.ptr(), node);
    } else {
        const Spot spot = writer_->take(node.size, node.align);
        address = spot.address;
        header = bytes_of(value, address, nullptr);
        writer_->write(spot, header.data(), header.size());
        writer_->finish(spot);
    }
    drain();
    return nb::make_tuple(address, nb::bytes(header.data(), header.size()));
}

nb::bytes Packer::pack_inline(nb::handle value, u64 address, nb::bytes owner) {
    const std::string bytes = bytes_of(value, address, owner.c_str());
    drain();
    return nb::bytes(bytes.data(), bytes.size());
}

std::string Packer::bytes_of(nb::handle value, u64 address, const char* owner) {
    const Node& node = plan_.root();
    std::string bytes(node.size, '\0');
    if (writer_) {
        holders_.start_inline(value.ptr(), node, address);
        if (node.form == Form::kObject) targets_.entry(value.ptr(), &node) = address;
    }
    if (!(value.is_none() && node.nullable))
        fill_other(value.ptr(), node, bytes.data(), {owner, true});
    return bytes;
}

void Packer::pack_items(nb::handle value, u64 address) {
    const Node& node = plan_.root();
    if (PyArray_Check(value.ptr())) return send_array(value.ptr(), *node.item, address);
    holders_.start_inline(value.ptr(), node, 0);
    if (Holder* holding = holders_.find(value.ptr(), node)) {
        holding->items.address = address;
        holding->copies = 1;
    }
    start({nb::borrow(value), node.item, Spot{address}, Py_SIZE(value.ptr()), true}, nullptr);
    drain();
}

u64 Packer::target_address(PyObject* value, const Node& node) {
    if (int budget = 256; is_constant(value, budget)) return new_target(value, node, nullptr);
    Holder* held = node.has_holders ? holders_.find(value, node) : nullptr;
    if (held && held->holder) {
        if (held->copies > 1) fail_held_twice();
        return holder_address(*held->holder) + held->offset;
    }
    u64& known = targets_.entry(value, &node);
    return known ? known : new_target(value, node, &known);
}

u64 Packer::holder_address(Holder& holder) {
    if (!holder.node) return holder.items.address;
    if (holder.node->form == Form::kObject) {
        // The pointer that is being written does not lead to the holder, so an error in the holder
        // must not get this pointer's path. From the queue it gets its own.
        const int depth = std::exchange(depth_, kDeepest);
        const u64 address = target_address(holder.object, *holder.node);
        depth_ = depth;
        return address;
    }
    if (holder.copies > 1) fail_held_twice();
    holder.wanted = true;
    if (!holder.items.address) {
        holder.items = take_items(*holder.node, holder.length);
        ++unclaimed_;
    }
    return holder.items.address;
}

Spot Packer::block_for(PyObject* value, const Node& node, u64 count) {
    Holder* const found = node.has_holders ? holders_.find(value, node) : nullptr;
    if (!found || found->length == 0) return take_items(node, count);
    Holder& holding = *found;
    if (count != holding.length) fail(Error::kData, "it changed during the upload");
    if (++holding.copies > 1) {
        if (holding.wanted) fail_held_twice();
        return take_items(node, count);
    }
    if (holding.items.address) {
        --unclaimed_;
    } else {
        holding.items = take_items(node, count);
    }
    return holding.items;
}

Spot Packer::take_items(const Node& node, u64 count) {
    u64 bytes;
    if (__builtin_mul_overflow(count, node.item->size, &bytes) || bytes > heap::kArenaBytes) {
        fail(Error::kMemory, std::to_string(count) + " elements are more than a device can hold");
    }
    const Spot spot = writer_->take(node.prefix() + bytes, node.item->align);
    if (!node.prefix()) return spot;
    const detail::BagSegment segment{nullptr, 0, count, count};
    writer_->write(spot, reinterpret_cast<const char*>(&segment), sizeof segment);
    return spot.after(node.prefix());
}

void Packer::send_array(PyObject* array, const Node& item, u64 address) {
    const nb::object dtype = item.form == Form::kNumber ? item.descr : nb::getattr(array, "dtype");
    call(fitter_.send_array, address, nb::handle(array), dtype);
}

// A list that holds itself by value would be copied for ever, and so reach the queue again and
// again. A list that is only shared can do that too, so Python looks for a true cycle, once.
void Packer::watch_for_cycle(PyObject* value, const Node& node) {
    if (cycles_checked_ || queued_lists_.entry(value, &node)++ == 0) return;
    cycles_checked_ = true;
    call(fitter_.refuse_cycles);
}

void Packer::start(Job job, const char* owner) {
    pulse_.beat();
    // A job that reads counts needs `owner`, which is gone once its struct is finished.
    if (depth_ >= kDeepest && !job.item->flat && !job.item->counts) {
        queue_.push_back(std::move(job));
        return;
    }
    ++depth_;
    run(job, owner);
    --depth_;
}

void Packer::drain() {
    for (; !queue_.empty(); queue_.pop_front()) {
        try {
            run(queue_.front(), nullptr);
        } catch (const std::exception&) {
            const Job& job = queue_.front();
            trail_.append(nb::make_tuple(job.map ? job.map : job.value));
            throw;
        }
    }
    if (unclaimed_) {
        fail(Error::kData,
             "a pointer leads into a list that is another object each time it is read; hold it in "
             "a plain field");
    }
    if (writer_) writer_->flush();
}

}  // namespace cunest::bindings
