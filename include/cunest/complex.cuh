// Python's `complex`. It has the layout and the alignment of CUDA's own complex types.
#pragma once

namespace cunest {

template <class T>
class alignas(2 * sizeof(T)) complex {
public:
    using value_type = T;

    complex() = default;
    __host__ __device__ constexpr complex(T real, T imag = T()) : parts_{real, imag} {}
    template <class U>
    __host__ __device__ constexpr explicit complex(complex<U> z)
        : parts_{T(z.real()), T(z.imag())} {}

    __host__ __device__ constexpr T real() const { return parts_[0]; }
    __host__ __device__ constexpr T imag() const { return parts_[1]; }
    __host__ __device__ constexpr void real(T value) { parts_[0] = value; }
    __host__ __device__ constexpr void imag(T value) { parts_[1] = value; }

    // As friends, these take a real number on either side.
    friend __host__ __device__ constexpr complex operator+(complex a, complex b) {
        return {a.real() + b.real(), a.imag() + b.imag()};
    }
    friend __host__ __device__ constexpr complex operator-(complex a, complex b) {
        return {a.real() - b.real(), a.imag() - b.imag()};
    }
    friend __host__ __device__ constexpr complex operator*(complex a, complex b) {
        return {a.real() * b.real() - a.imag() * b.imag(),
                a.real() * b.imag() + a.imag() * b.real()};
    }
    friend __host__ __device__ constexpr complex operator*(complex a, T b) {
        return {a.real() * b, a.imag() * b};
    }
    friend __host__ __device__ constexpr complex operator*(T a, complex b) { return b * a; }
    friend __host__ __device__ constexpr complex operator/(complex a, T b) {
        return {a.real() / b, a.imag() / b};
    }
    // Smith's method: the square of a large divisor would overflow.
    friend __host__ __device__ constexpr complex operator/(complex a, complex b) {
        const T c = b.real(), d = b.imag();
        if ((c < 0 ? -c : c) >= (d < 0 ? -d : d)) return a * complex(1, -d / c) / (c + d * (d / c));
        return a * complex(c / d, -1) / (c * (c / d) + d);
    }
    friend __host__ __device__ constexpr bool operator==(complex a, complex b) {
        return a.real() == b.real() && a.imag() == b.imag();
    }
    friend __host__ __device__ constexpr bool operator!=(complex a, complex b) { return !(a == b); }

    __host__ __device__ constexpr complex operator+() const { return *this; }
    __host__ __device__ constexpr complex operator-() const { return {-real(), -imag()}; }
    __host__ __device__ constexpr complex& operator+=(complex z) { return *this = *this + z; }
    __host__ __device__ constexpr complex& operator-=(complex z) { return *this = *this - z; }
    __host__ __device__ constexpr complex& operator*=(complex z) { return *this = *this * z; }
    __host__ __device__ constexpr complex& operator/=(complex z) { return *this = *this / z; }

    // Found by their argument. The global functions of these names stay visible in cunest.
    friend __host__ __device__ constexpr complex conj(complex z) { return {z.real(), -z.imag()}; }
    friend __host__ __device__ constexpr T norm(complex z) {
        return z.real() * z.real() + z.imag() * z.imag();
    }
    friend __host__ __device__ T abs(complex z) { return hypot(z.real(), z.imag()); }
    friend __host__ __device__ T arg(complex z) { return atan2(z.imag(), z.real()); }
    friend __host__ __device__ complex exp(complex z) {
        return complex(cos(z.imag()), sin(z.imag())) * T(exp(z.real()));
    }

private:
    T parts_[2];
};

}  // namespace cunest
