// The CUDA runtime's calls that copy and fill memory.
#include <utility>

#include "access.hpp"
#include "arrays.hpp"
#include "crossing.hpp"
#include "findings.hpp"
#include "graphs.hpp"
#include "hosted.hpp"
#include "image.hpp"
#include "memory.hpp"
#include "order.hpp"
#include "state.hpp"

using namespace cunest::cpu;
using namespace cunest::cpu::program;

namespace {

constexpr std::size_t kUnknown = ~std::size_t(0);

// How many bytes follow each pointer of the next copy: see toolkit/cunest_rooms.h.
struct Rooms {
    std::size_t to = kUnknown, from = kUnknown;
};
thread_local Rooms next_rooms;

// One end of a copy: rows that start `pitch` apart.
struct Rows {
    const void* start;
    std::size_t pitch = 0;
    std::size_t room = kUnknown;
    bool symbol = false;

    Address at(std::size_t row) const { return Address(start) + row * pitch; }
};

struct Shape {
    std::size_t width, height = 1;
};

void report_misplaced(const char* cause, const Access& access, cudaMemcpyKind kind) {
    Finding finding("bad-copy", cause);
    finding.access(access).number("direction", kind).block_at(access.p);
    if (const Object* variable = image.device.find(access.p)) finding.object(*variable);
}

// Whether one end of a copy is good. `side` is where the program says that it is.
bool usable(const Rows& rows, Shape shape, Use use, std::optional<Side> side, cudaMemcpyKind kind,
            const char* call) {
    const Address p = rows.at(0);
    const Access access{p, (shape.height - 1) * rows.pitch + shape.width, use, call};
    const auto misplaced = [&](const char* cause) {
        report_misplaced(cause, access, kind);
        return false;
    };
    if (p < kNullRange) return report_null(access), false;
    if (const bool is_ours = cuda_memory.holds(p); is_ours || in_arena(p)) {
        if (is_ours && space_of(p) == Space::kHeap && !on_device()) return misplaced("heap");
        if (side == Side::kHost && device_only(p) && allocated_in(p)) {
            return misplaced("device-as-host");
        }
        return check_bounds(access, cuda_block(access));
    }
    if (const Object* variable = image.device.find(p)) {
        if (!rows.symbol && !on_device() && !is_exposed(*variable)) return misplaced("stand-in");
        return check_bounds(access, *variable);
    }
    if (const Object* variable = image.managed.find(p)) return check_bounds(access, *variable);
    if (!is_mapped(p)) return check_bounds(access, {});
    if (side == Side::kDevice && !is_registered(p, 1)) return misplaced("host-as-device");
    if (!is_checking()) return true;
    if (const std::optional<Object> object = host_object(p)) return check_bounds(access, *object);
    if (rows.room != kUnknown) return check_bounds(access, {{p, rows.room}, Space::kHost});
    if (const auto rest = rest_of_frame(p)) return check_bounds(access, {*rest, Space::kHostStack});
    return is_mapped(p + access.bytes - 1) || check_bounds(access, {});
}

// None for managed memory, which is on both.
std::optional<Side> side_of(Address p) {
    if (device_only(p) || image.device.find(p)) return Side::kDevice;
    const bool managed =
        cuda_memory.holds(p) ? space_of(p) == Space::kManaged : image.managed.find(p) != nullptr;
    return managed ? std::nullopt : std::optional(Side::kHost);
}

void note_written(Extent bytes) {
    if (!is_checking()) return;
    if (cuda_memory.holds(bytes.start)) cuda_memory.set(bytes, kWritten);
    if (const Arena heap = arena(); heap.holds(bytes.start)) heap.set(bytes, kWritten);
}

void copy_row(Address to, Address from, std::size_t bytes) {
    std::memmove(reinterpret_cast<void*>(to), reinterpret_cast<void*>(from), bytes);
    if (!is_checking()) return;
    // Unwritten bytes may be copied, and stay unwritten.
    if (cuda_memory.holds(to) && cuda_memory.holds(from)) {
        std::memmove(cuda_memory.at(to), cuda_memory.at(from), bytes);
    } else {
        note_written({to, bytes});
    }
    const std::optional<Side> origin = side_of(from), target = side_of(to);
    if (!origin || origin == target || on_device()) return;
    if (target) return carry_over({to, bytes}, *target);
    origin == Side::kHost ? share_from_host({to, bytes}) : share_from_device({to, bytes});
}

// Holds the device during a copy by the host. A kernel's launch holds it already.
struct DeviceLock {
    DeviceLock() {
        if (!on_device()) guard.lock();
        settle_host_stores();
    }
    std::unique_lock<std::recursive_mutex> guard{device().busy, std::defer_lock};
    VariablesOpen open;
};

// Whether the call returns only once its stream has done the work. Within the device none waits. An
// asynchronous one does if it fills pageable memory, or has host memory at both ends.
bool host_waits_for(Address to, Address from, const char* call) {
    const auto to_side = side_of(to), from_side = side_of(from);
    if (!std::strstr(call, "Async")) return to_side != Side::kDevice || from_side != Side::kDevice;
    if (to_side != Side::kHost) return false;
    return !cuda_memory.holds(to) ? !is_registered(to, 1) : from_side == Side::kHost && to != from;
}

cudaError_t refuse_pitch(const char* call, std::size_t pitch, std::size_t width) {
    Finding("bad-copy", "pitch").text("call", call).number("pitch", pitch).number("bytes", width);
    return refuse(cudaErrorInvalidPitchValue);
}

cudaError_t copy(Rows to, Rows from, Shape shape, cudaMemcpyKind kind, cudaStream_t stream,
                 const char* call = __builtin_FUNCTION()) {
    const Rooms rooms = std::exchange(next_rooms, {});
    if (!std::strstr(call, "Async")) print_kernel_output();
    to.room = rooms.to;
    from.room = rooms.from;
    if (const cudaError_t error = status()) return error;
    if (!stream_exists(stream)) return refuse(cudaErrorInvalidResourceHandle);
    if (unsigned(kind) > cudaMemcpyDefault) {
        Finding("bad-copy", "no-direction").text("call", call).number("direction", kind);
        return refuse(cudaErrorInvalidMemcpyDirection);
    }
    if (!shape.width || !shape.height) return cudaSuccess;
    if (const std::size_t pitch = std::min(to.pitch, from.pitch);
        shape.height > 1 && pitch < shape.width) {
        return refuse_pitch(call, pitch, shape.width);
    }
    if (is_capturing(stream)) {
        return capture(stream, [=](auto in) { return copy(to, from, shape, kind, in, call); });
    }
    std::optional<Side> to_side, from_side;
    if (kind != cudaMemcpyDefault) to_side = Side(kind & 1), from_side = Side(kind >> 1);
    const DeviceLock lock;
    if (!usable(to, shape, Use::kWrite, to_side, kind, call) ||
        !usable(from, shape, Use::kCopyFrom, from_side, kind, call)) {
        return refuse(cudaErrorInvalidValue);
    }
    const bool is_awaited = host_waits_for(to.at(0), from.at(0), call);
    const Operation operation(stream, call, queued_at());
    for (std::size_t row = 0; row < shape.height; ++row) {
        operation.use({from.at(row), shape.width, Use::kCopyFrom, call}, is_awaited);
        operation.use({to.at(row), shape.width, Use::kWrite, call}, is_awaited);
        copy_row(to.at(row), from.at(row), shape.width);
    }
    if (is_awaited) host_waits(stream);
    if (shape.height == 1) note_fill(to.at(0), shape.width);
    return cudaSuccess;
}

cudaError_t fill(Rows to, int value, Shape shape, cudaStream_t stream,
                 const char* call = __builtin_FUNCTION()) {
    if (const cudaError_t error = status()) return error;
    if (!stream_exists(stream)) return refuse(cudaErrorInvalidResourceHandle);
    if (!shape.width || !shape.height) return cudaSuccess;
    if (shape.height > 1 && to.pitch < shape.width) {
        refuse_pitch(call, to.pitch, shape.width);
        return refuse(cudaErrorInvalidValue);
    }
    if (is_capturing(stream)) {
        return capture(stream, [=](auto in) { return fill(to, value, shape, in, call); });
    }
    const DeviceLock lock;
    if (!usable(to, shape, Use::kWrite, Side::kDevice, cudaMemcpyDefault, call)) {
        return refuse(cudaErrorInvalidValue);
    }
    const bool is_awaited = host_waits_for(to.at(0), to.at(0), call);
    const Operation operation(stream, call, queued_at());
    for (std::size_t row = 0; row < shape.height; ++row) {
        operation.use({to.at(row), shape.width, Use::kWrite, call}, is_awaited);
        std::memset(reinterpret_cast<void*>(to.at(row)), value, shape.width);
        note_written({to.at(row), shape.width});
    }
    if (is_awaited) host_waits(stream);
    if (shape.height == 1) note_fill(to.at(0), shape.width);
    return cudaSuccess;
}

const Object* variable_at(const void* symbol, const char* call) {
    const Object* variable = image.device_or_managed(Address(symbol));
    if (variable && variable->start == Address(symbol)) return variable;
    Finding("bad-copy", "not-a-symbol").text("call", call);
    return nullptr;
}

cudaError_t copy_symbol(const void* symbol, Use use, const void* other, std::size_t bytes,
                        std::size_t offset, cudaMemcpyKind kind, cudaStream_t stream,
                        const char* call = __builtin_FUNCTION()) {
    const Rooms rooms = std::exchange(next_rooms, {});
    if (const cudaError_t error = status()) return error;
    const Object* variable = variable_at(symbol, call);
    if (!variable) return refuse(cudaErrorInvalidSymbol);
    const Access access{variable->start + offset, bytes, use, call};
    const bool to_symbol = use == Use::kWrite;
    if (kind < cudaMemcpyDeviceToDevice &&
        kind != (to_symbol ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost)) {
        report_misplaced("device-as-host", access, kind);
        return refuse(cudaErrorInvalidMemcpyDirection);
    }
    if (bytes && !check_bounds(access, *variable)) return refuse(cudaErrorInvalidValue);
    const Rows near{reinterpret_cast<void*>(access.p), 0, kUnknown, true}, far{other};
    next_rooms = rooms;
    return copy(to_symbol ? near : far, to_symbol ? far : near, {bytes}, kind, stream, call);
}

Rows slice(const cudaPitchedPtr& p, cudaPos at, std::size_t z) {
    return {static_cast<char*>(p.ptr) + ((at.z + z) * p.ysize + at.y) * p.pitch + at.x, p.pitch};
}

}  // namespace

cudaError_t cunest::cpu::program::fill_items(const cudaMemsetParams& how, cudaStream_t stream) {
    const Rows rows{how.dst, how.pitch};
    const Shape shape{how.width * how.elementSize, how.height};
    if (const cudaError_t error = fill(rows, 0, shape, stream, "cudaMemsetAsync")) return error;
    const DeviceLock lock;
    for (std::size_t row = 0; row < shape.height && how.value; ++row) {
        for (Address at = rows.at(row); at < rows.at(row) + shape.width; at += how.elementSize) {
            std::memcpy(reinterpret_cast<void*>(at), &how.value, how.elementSize);
        }
    }
    return cudaSuccess;
}

CUNEST_EXPORT void cunest_check_room(size_t to, size_t from) { next_rooms = {to, from}; }

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    return copy({to}, {from}, {bytes}, kind, nullptr);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return copy({to}, {from}, {bytes}, kind, stream);
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                         size_t width, size_t height, cudaMemcpyKind kind) {
    return copy({to, to_pitch}, {from, from_pitch}, {width, height}, kind, nullptr);
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch,
                              size_t width, size_t height, cudaMemcpyKind kind,
                              cudaStream_t stream) {
    return copy({to, to_pitch}, {from, from_pitch}, {width, height}, kind, stream);
}

static cudaError_t copy_3d(const cudaMemcpy3DParms* how, cudaStream_t stream,
                           const char* call = __builtin_FUNCTION()) {
    const std::optional<cudaMemcpy3DParms> plain = without_arrays(how, call);
    if (!plain) return refuse(cudaErrorInvalidValue);
    how = &*plain;
    cudaError_t error = status();
    for (size_t z = 0; z < how->extent.depth && !error; ++z) {
        error = copy(slice(how->dstPtr, how->dstPos, z), slice(how->srcPtr, how->srcPos, z),
                     {how->extent.width, how->extent.height}, how->kind, stream, call);
    }
    return error;
}

cudaError_t cudaMemcpy3D(const cudaMemcpy3DParms* how) { return copy_3d(how, nullptr); }

cudaError_t cudaMemcpy3DAsync(const cudaMemcpy3DParms* how, cudaStream_t stream) {
    return copy_3d(how, stream);
}

cudaError_t cudaMemset(void* p, int value, size_t bytes) {
    return fill({p}, value, {bytes}, nullptr);
}

cudaError_t cudaMemsetAsync(void* p, int value, size_t bytes, cudaStream_t stream) {
    return fill({p}, value, {bytes}, stream);
}

cudaError_t cudaMemset2D(void* p, size_t pitch, int value, size_t width, size_t height) {
    return fill({p, pitch}, value, {width, height}, nullptr);
}

cudaError_t cudaMemset2DAsync(void* p, size_t pitch, int value, size_t width, size_t height,
                              cudaStream_t stream) {
    return fill({p, pitch}, value, {width, height}, stream);
}

cudaError_t cudaMemset3D(cudaPitchedPtr p, int value, cudaExtent extent) {
    cudaError_t error = status();
    for (size_t z = 0; z < extent.depth && !error; ++z) {
        error = fill(slice(p, {}, z), value, {extent.width, extent.height}, nullptr);
    }
    return error;
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                               cudaMemcpyKind kind) {
    return copy_symbol(symbol, Use::kWrite, from, bytes, offset, kind, nullptr);
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes,
                                    size_t offset, cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_symbol(symbol, Use::kWrite, from, bytes, offset, kind, stream);
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset,
                                 cudaMemcpyKind kind) {
    return copy_symbol(symbol, Use::kCopyFrom, to, bytes, offset, kind, nullptr);
}

cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset,
                                      cudaMemcpyKind kind, cudaStream_t stream) {
    return copy_symbol(symbol, Use::kCopyFrom, to, bytes, offset, kind, stream);
}

cudaError_t cudaGetSymbolAddress(void** p, const void* symbol) {
    if (!variable_at(symbol, __func__)) return refuse(cudaErrorInvalidSymbol);
    expose(Address(symbol));
    return give(p, const_cast<void*>(symbol));
}

cudaError_t cudaGetSymbolSize(size_t* bytes, const void* symbol) {
    const Object* variable = variable_at(symbol, __func__);
    return variable ? give(bytes, variable->size) : refuse(cudaErrorInvalidSymbol);
}
