// `str`, which is UTF-8, and `bytes`. A call that differs between them takes Str or Bytes.
#pragma once

#include "lists.cuh"

namespace cunest::python {

using Text = string_view;

struct Bytes {
    __device__ static bool continues(char) { return false; }
    __device__ static u32 code(Text c) { return u8(*c.data()); }
    __device__ static bool is_space(u32 c) { return c == ' ' || c - 9 < 5; }
    __device__ static bool ends_line(u32 c) { return c == '\n' || c == '\r'; }
};

struct Str {
    __device__ static bool continues(char byte) { return (byte & 0xc0) == 0x80; }

    __device__ static u32 code(Text c) {
        u32 code = u8(*c.data()) & (c.size() == 1 ? 0xff : 0x7f >> c.size());
        for (size_t i = 1; i < c.size(); ++i) code = code << 6 | (c.data()[i] & 0x3f);
        return code;
    }

    __device__ static bool is_space(u32 c) {
        if (c < 0x80) return Bytes::is_space(c) || c - 0x1c < 4;
        return c == 0x85 || c == 0xa0 || c == 0x1680 || c - 0x2000 < 11 || c - 0x2028 < 2 ||
               c == 0x202f || c == 0x205f || c == 0x3000;
    }

    __device__ static bool ends_line(u32 c) {
        return c - 10 < 4 || c - 0x1c < 3 || c == 0x85 || c - 0x2028 < 2;
    }
};

// Offsets count bytes, and indices characters.
__device__ inline Text between(Text s, Int start, Int end) {
    return {s.data() + start, size_t(end - start)};
}

template <class Is>
__device__ Int after(Text s, Int offset) {
    for (++offset; offset < length(s) && Is::continues(s.data()[offset]);) ++offset;
    return offset;
}

template <class Is>
__device__ Int before(Text s, Int offset) {
    for (--offset; offset > 0 && Is::continues(s.data()[offset]);) --offset;
    return offset;
}

template <class Is>
__device__ Text character(Text s, Int offset) {
    return between(s, offset, after<Is>(s, offset));
}

template <class Is>
__device__ Int characters(Text s) {
    if (kSame<Is, Bytes>) return length(s);
    Int count = 0;
    for (char byte : s) count += !Is::continues(byte);
    return count;
}

// From the end if `i` is negative. Beyond the text, it is -1 or one more than its bytes.
template <class Is>
__device__ Int offset_of(Text s, Int i) {
    if (kSame<Is, Bytes>)
        return i < -length(s) ? -1 : i < 0 ? i + length(s) : i > length(s) ? length(s) + 1 : i;
    Int offset = i < 0 ? length(s) : 0;
    for (; i > 0 && offset <= length(s); --i) offset = after<Is>(s, offset);
    for (; i < 0 && offset >= 0; ++i) offset = before<Is>(s, offset);
    return offset;
}

template <class Is>
__device__ Text character_at(Text s, Int i, Here here) {
    const Int offset = offset_of<Is>(s, i);
    if (u64(offset) >= s.size()) raise(here, "IndexError", "index out of range");
    return character<Is>(s, offset);
}

template <class Is, class End>
__device__ Int end_offset(Text s, End end, Int otherwise) {
    const Int offset = is_none(end) ? otherwise : offset_of<Is>(s, to<Int>(end));
    return offset < 0 ? 0 : offset;
}

template <class Is, class Start, class Stop>
__device__ Text substring(Text s, Start start, Stop stop) {
    const Int given = end_offset<Is>(s, stop, length(s)),
              end = given < length(s) ? given : length(s);
    const Int first = end_offset<Is>(s, start, 0);
    return between(s, first < end ? first : end, end);
}

__device__ inline void append(string& s, Text more) {
    need_memory(!PY_IS_LONG && more.size() == 1 ? s.push_back(*more.data()) : s.append(more));
}

// It keeps its block, so that a loop which builds one word after another allocates once.
__device__ inline void refill(string& s, Text text) { need_memory(s.assign(text)); }

template <class Is, class Start, class Stop>
PY_CALL string stepped(Text s, Start start, Stop stop, Int step, Here here) {
    const Slice part(characters<Is>(s), start, stop, step, here);
    string made;
    for (Int i = 0, offset = offset_of<Is>(s, part.first); i < part.count; ++i) {
        append(made, character<Is>(s, offset));
        for (Int k = i + 1 < part.count ? step : 0; k != 0; k += k < 0 ? 1 : -1) {
            offset = k < 0 ? before<Is>(s, offset) : after<Is>(s, offset);
        }
    }
    return made;
}

PY_CALL inline string concatenated(std::initializer_list<Text> parts) {
    size_t size = 0;
    for (Text part : parts) size += part.size();
    string made;
    need_memory(made.reserve(size));
    for (Text part : parts) need_memory(made.append(part));
    return made;
}

template <class... Parts>
__device__ string text_of(const Parts&... parts) {
    return concatenated({Text(parts)...});
}

PY_CALL inline string repeated_text(Text s, Int count) {
    string made;
    if (count <= 0 || s.empty()) return made;
    need_memory(made.reserve(detail::capped_product(s.size(), count)));
    for (Int i = 0; i < count; ++i) append(made, s);
    return made;
}

__device__ inline string zero_bytes(Int count, Here here) {
    if (count < 0) raise(here, "ValueError", "negative count");
    return repeated_text(Text("", 1), count);
}

template <class Is>
__device__ Int ordinal(Text s, Here here) {
    if (s.empty() || after<Is>(s, 0) != length(s))
        raise(here, "TypeError", "ord() expected a character");
    return Is::code(s);
}

__device__ inline void append_code(string& s, u32 code) {
    const u32 more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    char bytes[4] = {char(more ? 0xff80 >> more | code >> 6 * more : code)};
    for (u32 i = 1; i <= more; ++i) bytes[i] = char(0x80 | (code >> 6 * (more - i) & 0x3f));
    append(s, {bytes, more + 1});
}

__device__ inline string from_code(Int code, Here here) {
    if (u64(code) > 0x10ffff) raise(here, "ValueError", "chr() arg not in range(0x110000)");
    string made;
    return append_code(made, u32(code)), cunest::move(made);
}

__device__ inline string from_byte(Int byte, Here here) {
    if (u64(byte) > 255) raise(here, "ValueError", "bytes must be in range(0, 256)");
    const char c = char(byte);
    return text_of(Text(&c, 1));
}

__device__ inline Text decoded(Text s, Here here) {
    for (Int at = 0; at < length(s); at = after<Str>(s, at)) {
        const Text c = character<Str>(s, at);
        const u32 first = Bytes::code(c), code = c.size() <= 4 ? Str::code(c) : 0;
        const u32 said = first < 0x80 ? 1 : __clz(~first << 24);
        const u32 needed = 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        if (said != c.size() || needed != said || code - 0xd800 < 0x800 || code > 0x10ffff) {
            raise(here, "UnicodeDecodeError", "the bytes are not UTF-8");
        }
    }
    return s;
}

// ---- Searching ----------------------------------------------------------------------------------

__device__ inline bool contains(Text s, Text part) { return s.find(part) != Text::npos; }

template <class Is, bool kLast, class Start, class Stop>
__device__ Int find_text(Text s, Text part, Start start, Stop stop) {
    const Int first = end_offset<Is>(s, start, 0);
    const Int last = length(substring<Is>(s, None(), stop)) - length(part);
    for (Int i = 0; first + i <= last; ++i) {
        const Int at = kLast ? last - i : first + i;
        if (between(s, at, at + length(part)) == part) return characters<Is>(between(s, 0, at));
    }
    return -1;
}

__device__ inline Int found(Int index, Here here) {
    if (index < 0) raise(here, "ValueError", "substring not found");
    return index;
}

template <class Is>
__device__ Int count_text(Text s, Text part) {
    if (part.empty()) return characters<Is>(s) + 1;
    Int count = 0;
    for (size_t at = 0; (at = s.find(part, at)) != Text::npos; at += part.size()) ++count;
    return count;
}

__device__ inline Text without_prefix(Text s, Text part) {
    return s.starts_with(part) ? s.substr(part.size()) : s;
}
__device__ inline Text without_suffix(Text s, Text part) {
    return s.ends_with(part) ? s.substr(0, s.size() - part.size()) : s;
}

// With None, it strips whitespace.
template <class Is, bool kLeft, bool kRight, class Set>
__device__ Text stripped(Text s, const Set& set) {
    const auto goes = [&](Int at) {
        if constexpr (kSame<Set, None>) {
            return Is::is_space(Is::code(character<Is>(s, at)));
        } else {
            return contains(set, character<Is>(s, at));
        }
    };
    Int start = 0, end = length(s);
    while (kLeft && start < end && goes(start)) start = after<Is>(s, start);
    while (kRight && start < end && goes(before<Is>(s, end))) end = before<Is>(s, end);
    return between(s, start, end);
}

template <class Is>
PY_CALL vector<string> split(Text s, None, Int most, Here) {
    vector<string> parts;
    for (; !(s = stripped<Is, true, false>(s, None())).empty(); --most) {
        Int end = most == 0 ? length(s) : 0;
        while (end < length(s) && !Is::is_space(Is::code(character<Is>(s, end))))
            end = after<Is>(s, end);
        append(parts, between(s, 0, end));
        s = s.substr(end);
    }
    return parts;
}

template <class Is>
PY_CALL vector<string> split(Text s, Text separator, Int most, Here here) {
    if (separator.empty()) raise(here, "ValueError", "empty separator");
    vector<string> parts;
    for (size_t at; most-- != 0 && (at = s.find(separator)) != Text::npos;
         s = s.substr(at + separator.size())) {
        append(parts, s.substr(0, at));
    }
    return append(parts, s), cunest::move(parts);
}

template <class Is>
PY_CALL vector<string> split_lines(Text s) {
    vector<string> lines;
    while (!s.empty()) {
        Int end = 0;
        while (end < length(s) && !Is::ends_line(Is::code(character<Is>(s, end))))
            end = after<Is>(s, end);
        append(lines, between(s, 0, end));
        s = s.substr(end == length(s)                    ? end
                     : s.substr(end).starts_with("\r\n") ? end + 2
                                                         : after<Is>(s, end));
    }
    return lines;
}

PY_CALL inline Array<string, 3> partition(Text s, Text separator, Here here) {
    if (separator.empty()) raise(here, "ValueError", "empty separator");
    const size_t at = s.find(separator);
    if (at == Text::npos) return tuple_of<Array<string, 3>>(s, Text(), Text());
    return tuple_of<Array<string, 3>>(s.substr(0, at), separator, s.substr(at + separator.size()));
}

template <class Is>
PY_CALL string replaced(Text s, Text old, Text fresh, Int most) {
    string made;
    for (size_t at; most-- != 0 && (at = s.find(old)) != Text::npos;) {
        append(made, s.substr(0, at)), append(made, fresh);
        s = s.substr(at + old.size());
        if (!old.empty()) continue;
        if (s.empty()) break;
        append(made, character<Is>(s, 0));
        s = s.substr(after<Is>(s, 0));
    }
    return append(made, s), cunest::move(made);
}

// ---- Classes of characters. The tables are made from Python's own, by translate/unicode.py. -----

// How many of the rising words, one in `kEach`, are at most `code`.
template <size_t kEach, size_t kWords>
__device__ size_t rank_in(const u32 (&table)[kWords], u32 code) {
    size_t low = 0;
    for (size_t high = kWords / kEach; low < high;) {
        const size_t middle = (low + high) / 2;
        (table[middle * kEach] <= code ? low : high) = middle + (table[middle * kEach] <= code);
    }
    return low;
}

// Four words have a bit for each ASCII character. Then come the codes at which the answer changes.
template <class Is, size_t kWords>
__device__ Int count_in(Text s, const u32 (&ascii)[4], const u32 (&changes)[kWords]) {
    Int count = 0;
    for (Int at = 0; at < length(s); at = after<Is>(s, at)) {
        const u32 code = Is::code(character<Is>(s, at));
        count += (code < 128 ? ascii[code / 32] >> code % 32
                             : !kSame<Is, Bytes> && rank_in<1>(changes, code) % 2) &
                 1;
    }
    return count;
}

template <class Is, size_t kWords>
__device__ bool all_in(Text s, const u32 (&ascii)[4], const u32 (&changes)[kWords]) {
    if (const u8 c = s.size() == 1 ? *s.data() : 128; c < 128) return ascii[c / 32] >> c % 32 & 1;
    return !s.empty() && count_in<Is>(s, ascii, changes) == characters<Is>(s);
}

__device__ inline bool is_ascii(Text s) {
    for (char byte : s) {
        if (byte & 0x80) return false;
    }
    return true;
}

// A row of the table is a code, and up to three that replace it. The ASCII letters from `first` on
// change their case.
template <class Is, size_t kWords>
PY_CALL string recased(Text s, u32 first, const u32 (&table)[kWords], Here here) {
    string made;
    need_memory(made.reserve(s.size()));
    for (Int at = 0; at < length(s); at = after<Is>(s, at)) {
        const u32 code = Is::code(character<Is>(s, at));
        const size_t rank = kSame<Is, Bytes> || code < 128 ? 0 : rank_in<4>(table, code);
        if (code - first < 26) {
            append_code(made, code ^ 32);
        } else if (rank == 0 || table[4 * rank - 4] != code) {
            append(made, character<Is>(s, at));
        } else if (code == 0x3a3) {
            raise(here, "NotImplementedError",
                  "the lower case of a capital sigma depends on its place in the word");
        } else {
            for (size_t i = 4 * rank - 3; i < 4 * rank && table[i] != 0; ++i)
                append_code(made, table[i]);
        }
    }
    return made;
}

}  // namespace cunest::python
