"""The examples that take a file. Each compares its result with an independent one, or fails."""

import numpy as np
import pytest
from support import ROOT, run_python


def run(name, *arguments):
    return run_python(ROOT / "examples" / f"{name}.py", *arguments)


def test_find_peaks():
    assert "as NumPy finds" in run("find_peaks")


def test_word_index_reads_awkward_files(tmp_path):
    contents = {
        "bom and crlf.txt": b"\xef\xbb\xbfone two\r\ntwo\r\n",
        "invalid.txt": b"two caf\xe9 \x00 na\xc3\xafve",
        "empty.txt": b"",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    output = run("word_index", *(tmp_path / name for name in contents))
    assert "3 files, 3 lines, 6 words, 4 different" in output
    assert "equals the plain Python one" in output


def test_word_index_of_nothing(tmp_path):
    (tmp_path / "empty.txt").touch()
    assert "0 lines, 0 words" in run("word_index", tmp_path / "empty.txt")


def test_word_index_when_many_threads_add_the_same_words(tmp_path):
    words = np.random.default_rng(0).zipf(1.3, (20_000, 6)) % 30_000
    np.savetxt(tmp_path / "words.txt", words, "w%d")
    assert f"120,000 words, {len(np.unique(words)):,} different" in run(
        "word_index", tmp_path / "words.txt"
    )


def test_neighbours_with_repeated_points(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("scipy")
    points = np.random.default_rng(0).normal(0, 0.2, (3000, 3))
    np.save(tmp_path / "points.npy", np.concatenate([points, points[:1].repeat(500, 0)]))
    assert "agree with SciPy" in run("neighbours", tmp_path / "points.npy")


def test_voxel_grid_of_points_on_both_sides_of_zero(tmp_path):
    np.save(tmp_path / "in.npy", [[0.25, 0, 0], [-0.25, 0, 0], [0.75, 0.5, 0], [1e6, 0, 0]] * 500)
    output = run("voxel_grid", tmp_path / "in.npy", "--size", 1, "--output", tmp_path / "out.npy")
    assert "2,000 points in 3 voxels" in output
    assert np.load(tmp_path / "out.npy").tolist() == [[-0.25, 0, 0], [0.5, 0.25, 0], [1e6, 0, 0]]


def test_muon_pairs_of_known_events(tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    charges = [[1, -1, 1], [], [1, 1], [-1, 1]]
    rng = np.random.default_rng(0)
    columns = {
        f"Muon_{name}": [rng.random(len(event), np.float32) for event in charges]
        for name in ("pt", "eta", "phi", "mass")
    }
    pq.write_table(pa.table(columns | {"Muon_charge": charges}), tmp_path / "events.parquet")
    output = run("muon_pairs", tmp_path / "events.parquet", "--events", 4000, "--batch", 1500)
    assert "4,000 events, 3,000 pairs" in output


def test_dynamic_graph_where_changes_collide(tmp_path):
    edges = np.random.default_rng(0).integers(0, 60, (40_000, 2))
    np.savetxt(
        tmp_path / "edges.txt", edges[edges.sum(1) % 7 == 0].repeat(8, 0), "%d", header="a graph"
    )
    assert "agree with Python" in run("dynamic_graph", tmp_path / "edges.txt")


@pytest.mark.parametrize("traders", [0, 300])
def test_market_where_traders_are_born_and_die(traders):
    output = run("market", "--traders", traders, "--days", 25)
    assert "equals plain Python's" in output
    assert all((event in output) == bool(traders) for event in ("born", "starved", "died of age"))


def test_dask_moves_nests_between_workers():
    pytest.importorskip("distributed")
    assert "agrees with NumPy" in run("dask_row_groups")


def test_dask_merges_the_word_indexes_of_many_files(tmp_path):
    pytest.importorskip("distributed")
    for number in range(20):
        text = f"all own{number}\r\n" * number + f"half{number % 2} all na\xefve"
        (tmp_path / f"file {number}.txt").write_text(text, "utf-8-sig")
    output = run("dask_word_index", *tmp_path.iterdir())
    assert "20 files, 23 different words, 2 in every file" in output
    assert "equals the plain Python one" in output


def test_ray_tracer_writes_a_picture(tmp_path):
    assert "agree with NumPy" in run("ray_tracer", tmp_path / "scene.ppm", "--width", 160)
    header, _, pixels = (tmp_path / "scene.ppm").read_bytes().partition(b"\n")
    assert header == b"P6 160 120 255"
    picture = np.frombuffer(pixels, np.uint8).reshape(120, 160, 3).astype(int)
    (sky_red, _, sky_blue), (ball_red, _, ball_blue) = picture[0, 80], picture[80, 78]
    assert sky_blue > sky_red
    assert ball_red > 1.5 * ball_blue
