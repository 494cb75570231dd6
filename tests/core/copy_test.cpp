// Blocks that the writer sends are found by the reader, which refuses all else.
#include "core/copy/spans.hpp"
#include "core/copy/trace.hpp"
#include "stand_in.hpp"

namespace cunest::test {
namespace {

Layout layout_of(u32 number, Shape shape, u64 size, const Layout* item) {
    Layout layout{};
    layout.number = number, layout.shape = shape, layout.size = size, layout.item = item;
    layout.align = layout.length = 1, layout.flat = !item;
    return layout;
}

const Layout kByte = layout_of(2, Shape::kBytes, 1, nullptr);
const Layout kRow = layout_of(1, Shape::kSequence, Header::size(1), &kByte);
const Layout kRows = layout_of(0, Shape::kSequence, Header::size(1), &kRow);

std::string write_vector(SpanWriter& writer, const std::string& items, u64 count) {
    const Spot spot = writer.take(items.size(), 8);
    writer.write(spot, items.data(), items.size());
    writer.finish(spot);
    std::string header(Header::size(1), 0);
    Header::write(header.data(), spot.address, &count, 1, count);
    return header;
}

std::string write_rows(SpanWriter& writer, const std::vector<std::string>& rows) {
    std::string headers;
    for (const std::string& row : rows) headers += write_vector(writer, row, row.size());
    return write_vector(writer, headers, rows.size());
}

std::vector<std::string> read_rows(Nest& nest, const std::string& header) {
    const Hold hold = nest.hold_idle();
    Reader reader(nest);
    const Items headers = reader.items(kRows, header.data(), nullptr);
    std::vector<std::string> rows;
    for (u64 i = 0; i < headers.count; ++i) {
        std::unique_ptr<char[]> spare;
        const char* at = reader.bytes_at(headers.address + i * kRow.size, kRow.size, spare);
        const Items items = reader.items(kRow, at, nullptr);
        reader.copy(rows.emplace_back(items.count, 0).data(), items.address, items.count);
    }
    const Trace owned = trace(kRow, reader, headers.address, headers.count, Reach::kOwned);
    CHECK(owned.blocks.size() == rows.size());
    return rows;
}

std::vector<std::string> random_rows(int seed) {
    std::minstd_rand random(seed + 1);
    std::vector<std::string> rows(400);
    for (std::string& row : rows) {
        row.assign(1 + random() % (random() % 100 ? 3000 : 1'500'000), char(random()));
        row.front() = char(random()), row.back() = char(random());
    }
    return rows;
}

std::string upload(Nest& nest, const std::vector<std::string>& rows, Stream stream) {
    const Hold hold = nest.begin_work(stream);
    SpanWriter writer(nest, stream);
    const std::string header = write_rows(writer, rows);
    writer.commit();
    nest.end_work(stream);
    return header;
}

}  // namespace

TEST(threads_that_share_few_buffers_each_get_their_rows_back) {
    Bench bench;
    bench.context.staging.windows.most = 3, bench.context.staging.bulk.most = 1;
    std::vector<std::thread> threads;
    for (int number = 0; number < 4; ++number) {
        threads.emplace_back([&, number] {
            const auto nest = bench.context.open_nest({});
            const auto first = random_rows(number), second = random_rows(10 + number);
            const std::string headers[] = {upload(*nest, first, 100 + number),
                                           upload(*nest, second, 0)};
            CHECK(read_rows(*nest, headers[0]) == first && read_rows(*nest, headers[1]) == second);
        });
    }
    for (std::thread& thread : threads) thread.join();
}

TEST(blocks_that_were_not_committed_are_gone) {
    Bench bench;
    const auto nest = bench.context.open_nest({});
    const std::vector<std::string> rows{"a", "bc"};
    const std::string header = upload(*nest, rows, 0);
    const u64 before = nest->bytes_in_use();
    for (const auto& added : {rows, random_rows(0)}) {
        std::string lost;
        {
            const Hold hold = nest->hold_idle();
            SpanWriter writer(*nest, bench.device.own_stream);
            lost = write_rows(writer, added);
            writer.flush();
            CHECK(fails(Error::kData, "inside", [&] { SpanWriter(*nest, 0); }));
        }
        CHECK(nest->bytes_in_use() == before && read_rows(*nest, header) == rows);
        CHECK(fails(Error::kPointer, "", [&] { read_rows(*nest, lost); }));
    }
}

TEST(a_pointer_that_cannot_be_followed_is_refused_with_its_reason) {
    Bench bench;
    const auto nest = bench.context.open_nest({}), other = bench.context.open_nest({});
    const std::string good = upload(*nest, {"row"}, 0), foreign = upload(*other, {"row"}, 0);
    const auto refused = [&](u64 address, u64 count, u64 capacity, const char* words) {
        std::string header = good;
        Header::write(header.data(), address, &count, 1, capacity);
        return fails(Error::kPointer, words, [&] { read_rows(*nest, header); });
    };
    const u64 items = load<u64>(good.data());
    CHECK(refused(u64(&bench), 1, 1, "host pointer"));
    CHECK(refused(load<u64>(foreign.data()), 1, 1, "another nest"));
    CHECK(refused(items + 8, 0, 1, "not the start"));
    CHECK(refused(items, 2, 1, "but the capacity"));
    CHECK(refused(items, 2, 2, "room for 1"));
    CHECK(refused(0, 1, 1, "null pointer"));
    other->close();
    bench.context.synchronize();
    CHECK(refused(load<u64>(foreign.data()), 1, 1, "closed"));
}

}  // namespace cunest::test
