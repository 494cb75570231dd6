"""The native launch calls the driver as its manual says. A stand-in driver records the calls."""

from ctypes import CFUNCTYPE, POINTER, c_int, c_size_t, c_uint, c_void_p, cast, string_at

import pytest

from cunest.backends.cuda import _launch

OURS, ANOTHER = 0x1000, 0x2000
BUFFER_POINTER, BUFFER_SIZE, END = 1, 2, None


class Driver:
    def __init__(self, current, status=0):
        self.stack, self.status, self.calls = [current], status, []
        self.functions = [
            CFUNCTYPE(c_int, POINTER(c_void_p))(self.get),
            CFUNCTYPE(c_int, c_void_p)(self.push),
            CFUNCTYPE(c_int, POINTER(c_void_p))(self.pop),
            CFUNCTYPE(c_int, c_void_p, *[c_uint] * 7, c_void_p, c_void_p, POINTER(c_void_p))(
                self.launch
            ),
            CFUNCTYPE(c_int, c_void_p, c_void_p)(self.record),
        ]
        self.context = _launch.Context(OURS, *(cast(f, c_void_p).value for f in self.functions))

    def get(self, out):
        out[0] = self.stack[-1]
        return 0

    def push(self, context):
        self.stack.append(context)
        return 0

    def pop(self, out):
        out[0] = self.stack.pop()
        return 0

    def launch(self, *args):
        *plain, extra = args
        params = None
        if extra and (extra[0], extra[2], extra[4]) == (BUFFER_POINTER, BUFFER_SIZE, END):
            params = string_at(extra[1], c_size_t.from_address(extra[3]).value)
        return self.record(*plain, params)

    def record(self, *args):
        self.calls.append((self.stack[-1], *args))
        return self.status


@pytest.mark.parametrize("current", [OURS, ANOTHER, None])
def test_calls_run_in_our_context_and_leave_the_callers(current):
    driver = Driver(current)
    assert driver.context.launch(7, (1, 2, 3), (4, 5, 6), 16, 9, b"a\0b", 0) == 0
    assert driver.context.launch(7, (1, 1, 1), (1, 1, 1), 0, 0, b"", 5) == 0
    assert driver.context.record(8, 9) == 0
    assert driver.calls == [
        (OURS, 7, 1, 2, 3, 4, 5, 6, 16, 9, None, b"a\0b"),
        (OURS, 7, 1, 1, 1, 1, 1, 1, 0, None, None, None),
        (OURS, 5, None),
        (OURS, 8, 9),
    ]
    assert driver.stack == [current]


def test_a_failure_gives_the_status_and_restores_the_context():
    driver = Driver(ANOTHER, status=700)
    assert driver.context.launch(7, (1, 1, 1), (1, 1, 1), 0, 0, b"", 5) == 700
    assert len(driver.calls) == 1
    assert driver.stack == [ANOTHER]
