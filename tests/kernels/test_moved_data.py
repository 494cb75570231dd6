"""A launch never uses an address from before its data moved."""

import signal
import threading
from dataclasses import dataclass

import numpy as np
import pytest
from support import needs_cpu, once, run_isolated

import cunest as cn
from cunest.views import lists

SOURCE = """
__global__ void add(int64_t* to, int64_t n) { *to += n; }
__global__ void length(cunest::span<float> items, int64_t* to) { *to = items.size(); }
__global__ void lengthen(cunest::vector<int64_t>& list) { list.resize(list.size() + 1000); }
__global__ void lengthen_for_good(cunest::vector<int64_t>& list) {
    list.resize(1000);
    for (volatile int spin = 1; spin;) {}
}
struct Signal { float* samples; int n; };
__global__ void use(Signal&) {}
"""

pytestmark = pytest.mark.usefixtures("each_device")


@dataclass
class Cell:
    dead: bool


@pytest.fixture(scope="module")
def module():
    return cn.Module(SOURCE, counts={"Signal.samples": "n"})


def once_in_another_thread(work):
    thread = threading.Thread(target=work)

    def run():
        if not thread.ident:
            thread.start()
            thread.join()

    return run


class One:
    """Its conversion comes after the look-up of the argument before it."""

    def __init__(self, meanwhile):
        self.meanwhile = meanwhile

    def __index__(self):
        self.meanwhile()
        return 1


@pytest.mark.parametrize("mover", ["edit", "launch", "replay"])
@pytest.mark.parametrize("known", [False, True])
def test_another_thread_moves_the_data_while_the_arguments_are_bound(module, mover, known):
    kernels = module.kernels
    with cn.to_device([0]) as nest:
        with cn.Graph() as graph:
            kernels.lengthen[1, 1](nest)
        move = {
            "edit": lambda: nest.root.resize(1001),
            "launch": lambda: kernels.lengthen[1, 1](nest),
            "replay": graph.launch,
        }[mover]
        if known:
            kernels.add[1, 1](nest, 0)
        kernels.add[1, 1](nest, One(once_in_another_thread(move)))
        assert nest.to_host() == [1] + [0] * 1000


def test_an_argument_that_always_moves_the_data_is_refused(module):
    with cn.to_device([0]) as nest:
        with pytest.raises(cn.ArgumentError, match="changed while the arguments"):
            module.kernels.add[1, 1](nest, One(lambda: nest.root.append(0)))
        assert not any(nest.to_host())


def test_no_launch_is_lost_beside_another_thread_s_edits(module):
    def grow():
        for power in range(14):
            nest.root.resize(2 << power)

    for _ in range(5):
        with cn.to_device([0]) as nest:
            launches, thread = 0, threading.Thread(target=grow)
            thread.start()
            while thread.is_alive():
                module.kernels.add[1, 1](nest, 1)
                launches += 1
            assert nest.root[0] == launches


def test_a_replay_notices_a_move_that_follows_its_check(module, monkeypatch):
    with cn.to_device([0]) as nest:
        with cn.Graph() as graph:
            module.kernels.add[1, 1](nest, 1)
        check, move = graph._check_addresses, once_in_another_thread(lambda: nest.root.resize(99))
        monkeypatch.setattr(graph, "_check_addresses", lambda: (check(), move()))
        with pytest.raises(cn.ArgumentError, match="has moved"):
            graph.launch()


def test_remove_if_finds_a_list_that_moves_after_its_look_up(monkeypatch):
    with cn.to_device([[Cell(True), Cell(False)]]) as nest:
        row, find = nest.root[0], lists._address
        move = once_in_another_thread(lambda: nest.root.resize(99))
        monkeypatch.setattr(lists, "_address", lambda *place: (find(*place), move())[0])
        row.remove_if("dead")
        assert nest.to_host() == [[Cell(False)]] + [[]] * 98


def test_a_new_count_reaches_the_next_launch(module):
    value = module.structs.Signal(np.ones(8, "f4"), 8)
    with cn.to_device(value) as nest, cn.zeros(int) as length:
        for count in (8, 3):
            nest.root.n = count
            module.kernels.length[1, 1](nest.root.samples, length)
            assert length.to_host() == count


def test_a_graph_records_no_address_that_a_kernel_may_move_through_a_variable():
    module = cn.Module("""
        struct Holder { cunest::vector<int> list; };
        __device__ Holder* holder;
        __global__ void lengthen(int by) { holder->list.resize(holder->list.size() + by); }
        __global__ void bump(int* to) { ++*to; }""")
    module.globals.holder = module.structs.Holder([0])
    view = module.globals.holder.list
    with cn.zeros(int) as owner, cn.Graph():
        module.kernels.lengthen[1, 1](1000, owner=owner)
        with pytest.raises(cn.ArgumentError, match="earlier kernel"):
            module.kernels.bump[1, 1](view)


@needs_cpu
@once
def test_what_an_interrupted_kernel_moved_is_looked_up_again():
    run_isolated("import test_moved_data; test_moved_data.interrupt_a_kernel()")


def interrupt_a_kernel():
    kernels = cn.Module(SOURCE).kernels
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for replayed in (False, True):
        nest = cn.to_device([0])
        kernels.add[1, 1](nest, 1)
        with cn.Graph() as graph:
            kernels.lengthen_for_good[1, 1](nest)
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        with pytest.raises(KeyboardInterrupt):
            graph.launch() if replayed else kernels.lengthen_for_good[1, 1](nest)
        kernels.add[1, 1](nest, 1)
        assert nest.to_host() == [2] + [0] * 999
