// Text as bytes, for one thread at a time. A Python `str` arrives as UTF-8.
#pragma once

#include "detail/sequence.cuh"

namespace cunest {

// Characters that something else owns: what the calls of `string` take.
class string_view {
public:
    static constexpr size_t npos = ~size_t(0);

    string_view() = default;
    __device__ constexpr string_view(const char* data, size_t size) : data_(data), size_(size) {}
    __device__ constexpr string_view(const char* text) : data_(text) {
        while (text[size_] != '\0') ++size_;
    }

    __device__ const char* data() const { return data_; }
    __device__ size_t size() const { return size_; }
    __device__ bool empty() const { return size_ == 0; }
    __device__ const char* begin() const { return data_; }
    __device__ const char* end() const { return data_ + size_; }

    __device__ char operator[](size_t i) const {
        detail::check_index(i, size_);
        return data_[i];
    }

    __device__ string_view substr(size_t start, size_t count = npos) const {
        detail::require_index(start, size_ + 1);
        return {data_ + start, count < size_ - start ? count : size_ - start};
    }

    // By unsigned bytes, which for UTF-8 is the order of Python's `str`.
    __device__ int compare(string_view other) const {
        for (size_t i = 0; i < size_ && i < other.size_; ++i) {
            const int difference = detail::u8(data_[i]) - detail::u8(other.data_[i]);
            if (difference != 0) return difference;
        }
        return (size_ > other.size_) - (size_ < other.size_);
    }

    __device__ bool starts_with(string_view part) const {
        return substr(0, part.size_).compare(part) == 0;
    }

    __device__ bool ends_with(string_view part) const {
        return size_ >= part.size_ && substr(size_ - part.size_).compare(part) == 0;
    }

    __device__ size_t find(string_view part, size_t start = 0) const {
        for (; start <= size_ && part.size_ <= size_ - start; ++start) {
            if (substr(start).starts_with(part)) return start;
        }
        return npos;
    }

    __device__ size_t find(char c, size_t start = 0) const { return find({&c, 1}, start); }

private:
    const char* data_ = nullptr;
    size_t size_ = 0;
};

__device__ inline bool operator==(string_view a, string_view b) {
    return a.size() == b.size() && a.compare(b) == 0;
}
__device__ inline bool operator!=(string_view a, string_view b) { return !(a == b); }
__device__ inline bool operator<(string_view a, string_view b) { return a.compare(b) < 0; }
__device__ inline bool operator>(string_view a, string_view b) { return b < a; }
__device__ inline bool operator<=(string_view a, string_view b) { return !(b < a); }
__device__ inline bool operator>=(string_view a, string_view b) { return !(a < b); }

// Calls that allocate return false, and change nothing, when there is no memory.
class string : public detail::Sequence<char, 1> {
public:
    static constexpr size_t npos = string_view::npos;

    string() = default;
    __device__ string(const char* text) { assign(text); }
    __device__ string(const char* text, size_t count) { assign(text, count); }
    __device__ explicit string(string_view text) { assign(text); }
    __device__ string(std::initializer_list<char> chars) { assign(chars.begin(), chars.size()); }

    __device__ operator string_view() const { return view(); }
    __device__ size_t length() const { return size(); }
    __device__ const char* c_str() const { return at_.data != nullptr ? at_.data : ""; }

    __device__ bool push_back(char c) {
        const size_t size = at_.size;
        char* place;
        if (!make_room_at_end(size, place)) return false;
        place[0] = c;
        place[1] = '\0';
        at_.size = size + 1;
        return true;
    }

    __device__ bool append(string_view text) { return write(at_.size, text); }
    __device__ bool append(const char* text, size_t count) { return append({text, count}); }
    __device__ string& operator+=(string_view text) { return append(text), *this; }
    __device__ string& operator+=(char c) { return push_back(c), *this; }

    __device__ bool assign(string_view text) { return write(0, text); }
    __device__ bool assign(const char* text, size_t count) { return assign({text, count}); }
    __device__ string& operator=(const char* text) { return assign(text), *this; }

    __device__ bool resize(size_t count, char c = '\0') {
        if (count <= at_.size) return truncate(count), true;
        if (!make_room_for_all(count)) return false;
        char* chars = data();
        for (size_t i = at_.size; i < count; ++i) chars[i] = c;
        set_size(count);
        return true;
    }

    __device__ void swap(string& other) {
        string held(cunest::move(other));
        other = cunest::move(*this);
        *this = cunest::move(held);
    }

    __device__ string substr(size_t start, size_t count = npos) const {
        return string(view().substr(start, count));
    }

    __device__ int compare(string_view other) const { return view().compare(other); }
    __device__ bool starts_with(string_view part) const { return view().starts_with(part); }
    __device__ bool ends_with(string_view part) const { return view().ends_with(part); }
    __device__ size_t find(char c, size_t start = 0) const { return view().find(c, start); }
    __device__ size_t find(string_view part, size_t start = 0) const {
        return view().find(part, start);
    }

private:
    __device__ string_view view() const { return {data(), size()}; }

    // Replaces everything from `start` on. `text` may be part of this string.
    __device__ bool write(size_t start, string_view text) {
        const size_t count = text.size();
        if (count == 0) return truncate(start), true;
        const bool inside = holds(text.data());
        const size_t offset = inside ? text.data() - at_.data : 0;
        if (!make_room_for_all(start + count)) return false;
        char* chars = data();
        const char* from = inside ? chars + offset : text.data();
        for (size_t i = 0; i < count; ++i) chars[start + i] = from[i];
        set_size(start + count);
        return true;
    }
};

}  // namespace cunest
