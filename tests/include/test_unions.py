"""optional, variant, tuple and complex: their calls in kernels, and their way between the sides."""

from __future__ import annotations

import cmath
import enum
import pickle
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pytest
from compilers import needs_nvrtc
from heap_validator import validate
from support import ROOT, needs_cpu, run_isolated

import cunest as cn
from cunest.views.access import elements_of


@pytest.fixture(scope="module")
def calls():
    return cn.Module((ROOT / "tests/sources/unions.cu").read_text(), checked=True)


@pytest.mark.parametrize("name", ["optionals", "variants", "tuples"])
def test_the_calls_do_what_they_say_and_free_what_they_own(calls, name):
    with cn.zeros(list[cn.i32]) as failed_lines:
        calls.kernels[name][1, 1](failed_lines)
        assert failed_lines.to_host() == []
        assert failed_lines.leaks() == []


def test_complex_arithmetic_is_pythons(calls):
    a, b = [1.5 - 2j, -3 + 0.25j, 1j], [2 + 1j, 0.5 - 4j, 1e200 + 1e200j]
    with cn.to_device(a) as x, cn.to_device(np.array(b)) as y, cn.zeros(complex, (3, 12)) as out:
        calls.kernels.arithmetic[1, 3](x, y, out)
        got = out.to_host()
    for row, x, y in zip(got, a, b, strict=True):
        binary = [x + y, x - y, x * y, x / y, 2 * x - 1, -x / 4]
        unary = [abs(x), abs(x) ** 2, x.conjugate(), cmath.phase(x), cmath.exp(x), 2 * x]
        np.testing.assert_allclose(row, binary + unary, rtol=1e-14)


@dataclass
class Num:
    value: float


@dataclass
class Add:
    left: Expr
    right: Expr


Expr = Num | Add


class Speed(enum.StrEnum):
    FAST = "fast"
    SLOW = "slow"


@dataclass
class Call:
    name: str
    arguments: list[Num | Call]


@dataclass
class Job:
    done: bool
    result: cn.i32 | str | list[str] | None = None
    pair: tuple[cn.u8, list[cn.i32]] = field(default_factory=lambda: (0, []))
    speed: Speed = Speed.FAST
    mode: Literal["read", "write"] = "read"


@pytest.fixture(scope="module")
def module():
    source = """
    using Expr = cunest::variant<Num*, Add*>;
    __device__ double evaluate(const Expr& e) {
        if (const Add* add = e.get_if<Add>()) return evaluate(add->left) + evaluate(add->right);
        return e.get<Num>().value;
    }
    __global__ void plus_its_value(Expr& e) { e.emplace<Add>(e, Num{evaluate(e)}); }
    __global__ void nest_deeper(Call& call) {
        auto copy = cunest::clone(call);
        call.arguments.push_back(cunest::move(copy));
    }
    __global__ void work(cunest::vector<Job>& jobs) {
        Job& job = jobs[threadIdx.x];
        if (int* n = job.result.get_if<int>()) {
            auto& words = job.result.emplace<cunest::vector<cunest::string>>(*n);
            for (auto& word : words) word = "x";
        } else if (job.result.holds<cunest::string>()) {
            job.result = int(job.result.get<cunest::string>().size());
        } else {
            job.result = cunest::nullopt;
        }
        cunest::get<1>(job.pair).push_back(job.result.index());
        job.speed = Speed::SLOW;
        job.mode = decltype(job.mode)::write;
    }
    __global__ void by_value(cunest::optional<float> x, cunest::variant<Num, int> v,
                             cunest::tuple<int, double> t, cunest::complex<float> z, double* out) {
        out[0] = x.value_or(-1);
        out[1] = v.holds<int>() ? v.get<int>() : 10 * v.get<Num>().value;
        out[2] = cunest::get<0>(t) + cunest::get<1>(t);
        out[3] = z.imag();
    }
    __global__ void as_pairs(float2* z) { z[threadIdx.x].y = z[threadIdx.x].x; }

    struct Point { float x, y; };
    struct Hidden { short code; };
    struct Existing {
        cunest::optional<Point> at;
        cunest::variant<cunest::monostate, Hidden*, cunest::vector<float>, char[3]> what;
        cunest::tuple<bool, cunest::string> named;
        cunest::complex<float> phase;
    };
    __global__ void fill(Existing& e) {
        if (!e.at) e.at.emplace(1.0f, 2.0f);
        e.what = Hidden{short(e.what.index())};
        cunest::get<1>(e.named) += "!";
        e.phase *= 2;
    }
    """
    return cn.Module(source, types=[Add, Call, Job])


def test_a_union_that_contains_itself_keeps_identity_and_grows_in_a_kernel(module):
    shared = Add(Num(1), Num(2))
    with cn.to_device(Add(shared, shared), Expr) as nest:
        module.kernels.plus_its_value[1, 1](nest)
        with pickle.loads(pickle.dumps(nest)) as copy:
            grown = copy.to_host()
        assert nest.leaks() == []
        nest.root.right = nest.root.left.left
        again = nest.to_host()
    assert grown == Add(Add(shared, shared), Num(6))
    assert grown.left.left is grown.left.right
    assert again.right is again.left.left


def test_a_chain_of_unions_needs_no_recursion_and_may_be_a_cycle():
    first = last = Add(Num(0), Num(0))
    for n in range(50_000):
        last = Add(last, Num(n))
    first.left = last
    with cn.to_device(last) as nest:
        node = start = nest.to_host()
    for _ in range(50_001):
        node = node.left
    assert node is start


def test_a_union_inside_a_list_of_its_own_struct_owns_its_members(module):
    with cn.to_device(Call("f", [Num(1), Call("g", [])])) as nest:
        module.kernels.nest_deeper[1, 1](nest)
        inner = [Num(1), Call("g", [])]
        assert nest.to_host() == Call("f", [*inner, Call("f", inner)])
        nest.root.arguments = []
        assert nest.stats().live_blocks == 2


def test_a_kernel_changes_members_and_the_old_ones_are_freed(module):
    with cn.to_device([Job(False, each) for each in (2, "three", ["a", "b"], None)]) as nest:
        module.kernels.work[1, 4](nest)
        assert nest.leaks() == []
        assert nest.to_host() == [
            Job(False, result, (0, [index]), Speed.SLOW, "write")
            for result, index in [(["x", "x"], 3), (5, 1), (None, 0), (None, 0)]
        ]


def test_zero_bytes_are_none_or_else_the_first_member():
    zero = {int | None: None, str | int: "", Num | int | None: None, tuple[int, str]: (0, "")}
    for annotation, value in zero.items():
        with cn.zeros(annotation) as nest:
            assert nest.to_host() == value
    with cn.zeros(Add) as nest, cn.to_device(nest.to_host()) as again:
        assert again.to_host() == Add(None, None)


def test_they_are_arguments(module):
    with cn.zeros(float, 4) as out:
        module.kernels.by_value[1, 1](None, Num(2), (1, 0.5), 3j, out)
        assert out.to_host() == [-1, 20, 1.5, 3]
        module.kernels.by_value[1, 1](4, 7, [2, 2], np.complex64(1 - 1j), out)
        assert out.to_host() == [4, 7, 4, -1]
        with pytest.raises(cn.ArgumentError, match=r"'v'.*expected Num \| int32, got str"):
            module.kernels.by_value[1, 1](4, "x", (2, 2), 0, out)


def test_complex_numbers_fit_a_pair_of_floats(module):
    with cn.to_device(np.complex64([1 + 2j, 3])) as nest:
        module.kernels.as_pairs[1, 2](nest)
        assert nest.to_host().tolist() == [1 + 1j, 3 + 3j]


def test_they_are_fields_of_existing_structs(module):
    structs = module.structs
    with cn.to_device(structs.Existing(what=np.float32([1]), named=(True, "a"), phase=1j)) as nest:
        module.kernels.fill[1, 1](nest)
        expected = structs.Existing(structs.Point(1, 2), structs.Hidden(2), (True, "a!"), 2j)
        assert nest.leaks() == []
        with pickle.loads(pickle.dumps(nest)) as copy:
            assert nest.to_host() == copy.to_host() == expected


def test_remove_if_frees_only_the_live_member():
    results = [1, "text", ["a", "b"], None] * 50
    jobs = [Job(at % 3 > 0, result, (1, [at])) for at, result in enumerate(results)]
    with cn.to_device(jobs) as nest:
        nest.root.remove_if("done")
        assert nest.to_host() == jobs[::3]
        assert nest.leaks() == []
        validate(nest)


@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        (cn.i8 | cn.i64 | float, [1, 300, 2.5]),
        (float | int | bool, [1.0, 2**53 + 1, True]),
        (cn.f32 | cn.f64, [0.5, 0.1]),
        (list[int] | list[str] | tuple[int, int], [[1], ["a"], (1, 2)]),
        (Literal["auto"] | str | Speed, ["auto", "other", Speed.SLOW]),
    ],
    ids=str,
)
def test_a_value_becomes_the_member_that_keeps_it(annotation, values):
    with cn.to_device(values, list[annotation]) as nest:
        assert repr(nest.to_host()) == repr(values)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (1.5, r"\[0\]\.result: expected int32 \| str \| list\[str\] \| None, got float"),
        (2**40, r"\[0\]\.result: 1099511627776 is out of range"),
        (["a", 1], r"\[0\]\.result\[1\]: expected str, got int"),
    ],
)
def test_a_value_that_is_no_member_is_refused_with_its_path(value, message):
    with pytest.raises(cn.DataError, match=message):
        cn.to_device([Job(False, value)])


def test_a_list_that_holds_itself_through_a_union_is_refused():
    call = Call("f", [])
    call.arguments.append(call)
    with pytest.raises(cn.DataError, match=r"\.arguments\[0\]: the value contains itself"):
        cn.to_device(call)


def test_a_pointer_leads_into_a_member_and_into_a_tuple():
    one, two = Num(1), Num(2)
    annotation = tuple[list[cn.Ref[Num]], str | Num, tuple[bool, Num]]
    with cn.to_device(([one, two], one, (True, two)), annotation) as nest:
        pointers, member, (_, item) = nest.to_host()
    assert pointers[0] is member
    assert pointers[1] is item


def test_a_view_follows_its_member_and_says_when_that_is_gone():
    with cn.to_device([Job(False, ["a"], (1, [2]))]) as nest:
        job = nest.root[0]
        words = job.result
        words.append("b")
        job.pair[1].append(3)
        job.pair[0] = 9
        assert (words[1], job.pair) == ("b", (9, [2, 3]))
        assert "result=['a', 'b']" in repr(job)
        job.result = 4
        assert job.result == 4
        with pytest.raises(cn.PointerError, match=r"root\[0\]\.result: it holds int32 now"):
            words[0]
        job.result = None
        assert job.result is None
        assert nest.leaks() == []


@pytest.mark.parametrize("annotation", [cn.i32 | None, cn.i32 | cn.f32, cn.i32 | str], ids=str)
def test_a_scribbled_tag_is_a_pointer_error_wherever_it_is_met(annotation):
    with cn.to_device([1, 2], list[annotation]) as nest:
        core = nest._core
        union, items = core.type.item, nest.root
        start = elements_of(items).address
        core.device.send(start + union.size + union.tag_offset, b"\x02", core.device.own_stream)
        core.device.synchronize(core.device.own_stream)
        uses = [nest.to_host, nest.leaks, lambda: pickle.dumps(nest), lambda: items[1]]
        for use in [*uses, nest.to_arrow]:
            with pytest.raises(cn.PointerError, match=r"\[1\]: the tag of int32 \| \w+ is 2"):
                use()
        items[1] = 5
        assert nest.to_host() == [1, 5]


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("cunest::optional<int> x; *out = x.value();", "empty optional"),
        (
            "cunest::variant<int, float> v; *out = v.get<float>();",
            "member 1 of a variant that holds",
        ),
        (
            "cunest::variant<int, float> v; ((char*)&v)[4] = 9 + *out;"
            "cunest::visit([&](auto x) { *out = x; }, v);",
            "the tag 9",
        ),
    ],
)
def test_a_kernel_that_uses_what_is_not_there_is_stopped(statement, words):
    run_isolated(f"""
        import pytest, cunest as cn
        module = cn.Module("__global__ void use(int* out) {{ {statement} }}")
        out = cn.zeros(cn.i32, 1)
        with pytest.raises(cn.KernelError, match={words!r}):
            module.kernels.use[1, 1](out)
            out.to_host()
    """)


@needs_cpu
@needs_nvrtc
def test_they_build_for_a_gpu_with_the_same_layouts(monkeypatch):
    monkeypatch.setenv("CUNEST_ALSO_BUILD", "sm_90")
    source = (ROOT / "tests/sources/unions.cu").read_text()
    assert "variants" in cn.Module(source, types=[Add, Call, Job]).kernels
