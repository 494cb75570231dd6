// Numbers as text, and text as numbers. Floats convert exactly, through long integers.
#pragma once

#include "text.cuh"

namespace cunest::python {

// An integer's characters, with no allocation.
struct Digits {
    char all[66];
    u32 first = sizeof all;

    template <class T>
    __device__ explicit Digits(T value, u32 base = 10, char ten = 'a') {
        u64 rest = less(value, 0) ? 0 - u64(value) : u64(value);
        do all[--first] = char(rest % base + (rest % base < 10 ? '0' : ten - 10));
        while (rest /= base);
        if (less(value, 0)) all[--first] = '-';
    }

    __device__ operator Text() const { return {all + first, sizeof all - first}; }
};

// Long enough for any double times any power of ten that it can be scaled by.
struct Long {
    static constexpr int kWords = 44;
    u32 words[kWords] = {};

    __device__ explicit Long(u64 value) { words[0] = u32(value), words[1] = u32(value >> 32); }

    PY_CALL void scale(u32 factor, int times = 1, u32 added = 0) {
        for (; times > 0; --times) {
            u64 carry = added;
            CUNEST_ROLLED
            for (u32& word : words) word = u32(carry += u64(word) * factor), carry >>= 32;
        }
    }

    PY_CALL void add(const Long& other, Int sign) {
        Int carry = 0;
        CUNEST_ROLLED
        for (int i = 0; i < kWords; ++i)
            words[i] = u32(carry += words[i] + sign * other.words[i]), carry >>= 32;
    }

    PY_CALL int compare(const Long& other) const {
        CUNEST_ROLLED
        for (int i = kWords - 1; i >= 0; --i) {
            if (words[i] != other.words[i]) return words[i] < other.words[i] ? -1 : 1;
        }
        return 0;
    }
};

// A finite |x| as 0.ddd times 10 to the `point`. What is left of it is `rest / unit`.
class Decimal {
public:
    PY_CALL explicit Decimal(double x) : rest_(0), unit_(4), margin_(1) {
        const u64 bits = u64(__double_as_longlong(x)), fraction = bits & ((1ull << 52) - 1);
        const int biased = int(bits >> 52 & 0x7ff), exponent = (biased ? biased : 1) - 1075;
        rest_ = Long(4 * (fraction | u64(biased != 0) << 52));
        is_even_ = bits % 2 == 0, is_power_ = fraction == 0 && biased > 1;
        if (x == 0) return;
        rest_.scale(2, exponent), margin_.scale(2, exponent), unit_.scale(2, -exponent);
        for (point = 0; rest_.compare(unit_) < 0; --point) rest_.scale(10), margin_.scale(10);
        for (; rest_.compare(unit_) >= 0; ++point) unit_.scale(10);
    }

    // So many digits, rounded half to even. There is one more if the point moves.
    PY_CALL void take(Int count) {
        for (Int i = 0; i < count; ++i) next();
        if (count >= 0 && is_past_half()) round_up();
    }

    // The fewest that read back as x. Its neighbours are two margins away, or one below a power
    // of 2.
    PY_CALL void take_shortest() {
        for (;;) {
            next(), margin_.scale(10);
            Long gap = margin_;
            if (!is_power_) gap.scale(2);
            const bool low = rest_.compare(gap) < is_even_;
            gap = margin_, gap.scale(2), gap.add(rest_, 1);
            const bool high = unit_.compare(gap) < is_even_;
            if (high && (!low || is_past_half())) round_up();
            if (low || high) break;
        }
        while (digits.size() > 1 && digits.back() == '0') digits.pop_back();
    }

    __device__ void write_fixed(string& to, Int places) const {
        for (Int i = point < 1 ? point - 1 : 0; i < point + places; ++i) {
            if (i == point) append(to, ".");
            append(to, u64(i) < digits.size() ? between(digits, i, i + 1) : Text("0"));
        }
    }

    __device__ void write_scientific(string& to, Int places) const {
        append(to, between(digits, 0, 1));
        if (places) append(to, "."), append(to, between(digits, 1, places + 1));
        append(to, point < 1 ? "e-" : "e+");
        if (absolute(point - 1) < 10) append(to, "0");
        append(to, Digits(absolute(point - 1)));
    }

    string digits;
    Int point = 1;

private:
    __device__ void next() {
        char digit = '0';
        for (rest_.scale(10); rest_.compare(unit_) >= 0; ++digit) rest_.add(unit_, -1);
        append(digits, {&digit, 1});
    }

    __device__ bool is_past_half() const {
        Long twice = rest_;
        twice.scale(2);
        return twice.compare(unit_) + (!digits.empty() && digits.back() % 2) > 0;
    }

    __device__ void round_up() {
        for (Int i = length(digits); i-- > 0; digits[i] = '0') {
            if (digits[i]++ != '9') return;
        }
        digits = text_of("1", digits), ++point;
    }

    Long rest_, unit_, margin_;
    bool is_even_, is_power_;
};

// `style` is 'f' or 'e', with so many places, or 'r' for `repr`.
PY_CALL inline string float_text(double x, char style = 'r', Int places = 0) {
    string made = text_of(__double_as_longlong(x) < 0 && !is_nan(x) ? "-" : "");
    if (!is_finite(x)) return text_of(made, is_nan(x) ? "nan" : "inf");
    Decimal decimal(x);
    if (style == 'r') {
        decimal.take_shortest();
        const Int count = length(decimal.digits), point = decimal.point;
        style = -4 < point && point <= 16 ? 'f' : 'e';
        places = style == 'e' ? count - 1 : count > point ? count - point : 1;
    } else {
        decimal.take(places + (style == 'f' ? decimal.point : 1));
    }
    style == 'f' ? decimal.write_fixed(made, places) : decimal.write_scientific(made, places);
    return made;
}

// Steps over a sign, and says whether it is a minus.
__device__ inline bool take_sign(Text& s) {
    const bool minus = s.starts_with("-");
    return s = s.substr(minus || s.starts_with("+")), minus;
}

// Calls `action` with each leading digit, of which two may have an underscore between them.
template <class Action>
__device__ Int take_digits(Text& s, u32 base, Action action) {
    const auto digit_at = [&](size_t i) -> u32 {
        const u32 c = i < s.size() ? u8(s[i]) : 0;
        return c - '0' < 10 ? c - '0' : (c | 32) - 'a' < 26 ? (c | 32) - 'a' + 10 : 99;
    };
    for (Int count = 0;; ++count) {
        const size_t at = count != 0 && s.starts_with("_");
        if (digit_at(at) >= base) return count;
        action(digit_at(at));
        s = s.substr(at + 1);
    }
}

__device__ inline bool is_word(Text s, Text word) {
    bool same = s.size() == word.size();
    for (size_t i = 0; same && i < s.size(); ++i) same = (s[i] | 32) == word[i];
    return same;
}

template <class Is>
PY_CALL Int parse_int(Text s, u32 base, Here here) {
    s = stripped<Is, true, true>(s, None());
    const bool minus = take_sign(s);
    const char* letter = base == 16 ? "x" : base == 8 ? "o" : base == 2 ? "b" : nullptr;
    if (letter && s.starts_with("0") && is_word(s.substr(1, 1), letter))
        s = without_prefix(s.substr(2), "_");
    u64 value = 0;
    if (!take_digits(s, base, [&](u32 digit) { value = value * base + digit; }) || !s.empty()) {
        raise(here, "ValueError", "invalid literal for int()");
    }
    return Int(minus ? 0 - value : value);
}

// The double nearest to `number` times 10 to the `exponent`. With `more`, it is a little larger.
PY_CALL inline double nearest(Long& number, int exponent, bool more) {
    Long unit(1);
    if (number.compare(unit) < 0) return 0;
    number.scale(10, exponent), unit.scale(10, -exponent);
    int top = 0;
    for (; number.compare(unit) < 0; --top) number.scale(2);
    for (; number.compare(unit) >= 0; ++top) unit.scale(2);
    const int bits = top + 1074 < 53 ? top + 1074 : 53;
    u64 kept = 0;
    for (int i = 0; i <= bits; ++i) {
        number.scale(2);
        kept = 2 * kept + (number.compare(unit) >= 0);
        if (kept % 2) number.add(unit, -1);
    }
    more |= number.compare(Long(0)) != 0;
    return ::ldexp(double(kept / 2 + (kept % 2 && (more || kept / 2 % 2))), top - bits);
}

// Digits after the first 60 only break a tie.
template <class Is>
PY_CALL double parse_float(Text s, Here here) {
    s = stripped<Is, true, true>(s, None());
    const double sign = take_sign(s) ? -1 : 1, infinity = __longlong_as_double(0x7ffll << 52);
    if (is_word(s, "inf") || is_word(s, "infinity")) return sign * infinity;
    if (is_word(s, "nan")) return __longlong_as_double(0xfffll << 51);
    Long number(0);
    Int kept = 0, exponent = 0, written = 0;
    bool more = false;
    const auto push = [&](u32 digit) {
        if (kept == 60) return more |= digit != 0, void(++exponent);
        number.scale(10, 1, digit), kept += kept != 0 || digit != 0;
    };
    const Int whole = take_digits(s, 10, push);
    const Int places = s.starts_with(".") ? take_digits(s = s.substr(1), 10, push) : 0;
    bool valid = whole + places != 0;
    if (is_word(s.substr(0, 1), "e")) {
        const bool minus = take_sign(s = s.substr(1));
        valid &= take_digits(s, 10, [&](u32 digit) {
                     written = written < 1 << 30 ? 10 * written + digit : written;
                 }) != 0;
        exponent += minus ? -written : written;
    }
    if (!valid || !s.empty()) raise(here, "ValueError", "could not convert string to float");
    exponent -= places;
    if (kept == 0 || kept + exponent < -330) return sign * 0.0;
    return sign * (kept + exponent > 310 ? infinity : nearest(number, int(exponent), more));
}

__device__ inline double rounded(double x, Int places, Here here) {
    if (!is_finite(x) || places > 330) return x;
    Decimal decimal(x);
    decimal.take(decimal.point + (places < -400 ? -400 : places));
    const Digits exponent(decimal.point - length(decimal.digits));
    return checked(
        ::copysign(parse_float<Bytes>(text_of("0", decimal.digits, "e", exponent), here), x), x, 0,
        true, here);
}

// `align` is as in a format: '=' pads between a sign and the digits.
template <class Is>
PY_CALL string padded(Text s, Text fill, char align, Int width) {
    const Int gap = width - characters<Is>(s);
    const Int left = align == '<' ? 0 : align == '^' ? gap / 2 : gap;
    const size_t sign = align == '=' && (s.starts_with("-") || s.starts_with("+"));
    return text_of(s.substr(0, sign), repeated_text(fill, left), s.substr(sign),
                   repeated_text(fill, gap - left));
}

__device__ inline string with_sign(Text s) { return text_of(s.starts_with("-") ? "" : "+", s); }

PY_CALL inline string grouped(Text s) {
    const Int start = s.starts_with("-");
    Int end = start;
    while (end < length(s) && u32(s[end] - '0') < 10) ++end;
    string made = text_of(between(s, 0, start));
    for (Int i = start; i < end; ++i) {
        if (i != start && (end - i) % 3 == 0) append(made, ",");
        append(made, between(s, i, i + 1));
    }
    return append(made, s.substr(end)), cunest::move(made);
}

// `str` of a number, of None, or of a list or a tuple of these.
template <class T>
PY_CALL string shown(const T& value) {
    constexpr Kind kKind = kKindOf<T>;
    if constexpr (kKind == kUnion) {
        return with_member(value, [](auto& inner) { return shown(inner); });
    } else if constexpr (kKind == kPointer) {
        return value != nullptr ? shown(*value) : shown(None());
    } else if constexpr (kKind == kList) {
        string made = text_of("[");
        for (Int i = 0; i < length(value); ++i)
            append(made, text_of(i ? ", " : "", shown(nth(value, i))));
        return text_of(made, "]");
    } else if constexpr (kKind == kTuple) {
        string made = text_of("(");
        each_index<kCountOf<T>>([&](auto index) {
            constexpr u32 kIndex = decltype(index)::value;
            return append(made, text_of(kIndex ? ", " : "", shown(item<kIndex>(value)))), true;
        });
        return text_of(made, kCountOf<T> == 1 ? ",)" : ")");
    } else if constexpr (kKind == kText) {
        return text_of(value);
    } else if constexpr (kKind != kNumber) {
        return text_of("None");
    } else if constexpr (kSame<T, bool>) {
        return text_of(value ? "True" : "False");
    } else if constexpr (kIsFloat<T>) {
        return float_text(value);
    } else {
        return text_of(Digits(value));
    }
}

// One call, so that the lines of threads do not mix.
__device__ inline void print(const string& line) { printf("%s", line.c_str()); }

}  // namespace cunest::python
