// Rows of any lengths, each written by one thread in one pass and read afterwards.
#pragma once

#include "detail/row_writer.cuh"
#include "vector.cuh"

namespace cunest {

// The list of rows is a vector, so one thread at a time may add or drop rows.
template <class T>
class rows : public vector<detail::Row<T>> {
public:
    using row = detail::Row<T>;
    using row_writer = detail::RowWriter<T>;

    rows() = default;
    __device__ explicit rows(size_t count) : vector<row>(count) {}

    // When the writer is destroyed, what was pushed to it replaces row `i`. Until then the row is
    // as it was. A row has one writer at a time, and must not move meanwhile.
    __device__ row_writer writer(size_t i) { return row_writer((*this)[i]); }

private:
    friend __device__ bool copy_into_new(rows& empty, const rows& from) {
        return copy_into_new(static_cast<vector<row>&>(empty),
                             static_cast<const vector<row>&>(from));
    }
};

}  // namespace cunest
