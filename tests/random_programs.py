"""Random programs, each of which must give Python's answer in a kernel or be refused.

    python tests/random_programs.py COUNT [--seed N] [--checked] [--quick] [--sharing 0.5] [--show]

Program N depends only on N and `--sharing`, so `1 --seed N --show` prints it and runs it again.
"""

import argparse
import ast
import collections
import contextlib
import dataclasses
import functools
import random
import re
import sys
import tempfile
import textwrap
import traceback
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import random_grammar as grammar
import random_world
from random_world import FIELDS, TYPES, Node, World

import cunest as cn
from cunest.compile.cpu import translate
from cunest.kernels import decorator

SHARING = 0.05
"""How often a stored object is one that another place has too. Above 0.25, each statement of a
program also works on the parts of one nested type."""

_UNCHANGING = [t for t in TYPES if not re.search("list|dict|set|Item|Crate|Tagged|Shape", t)]
_RANGES = {
    "T": TYPES,
    "U": TYPES,
    "F": FIELDS,
    "K": list(grammar.KEYS),
    "O": grammar.ORDERED,
    "E": [t for t in TYPES if not re.search(r"Link|Token|\|", t)],
    "V": _UNCHANGING,
}
_VARIABLE = re.compile(r"\b[TUFKOEV]\b")
_HOLE = re.compile(r"`(?:(\w) is )?([^`]*?)(?:(?: with |(?<=let) )([^`]*))?`")


# ---- Making programs ----------------------------------------------------------------------------


@functools.cache
def _matched(pattern, type):
    """What the pattern's variables stand for, or None."""
    groups = _VARIABLE.sub(lambda v: f"(?P<{v[0]}>.+?)", re.escape(pattern))
    found = re.fullmatch(groups, type)
    is_good = found and all(each in _RANGES[name] for name, each in found.groupdict().items())
    return found.groupdict() if is_good else None


def _filled(form, types):
    return _VARIABLE.sub(lambda v: types.get(v[0], v[0]), form)


@functools.cache
def _instances(form):
    """The form for each choice of types with which all of its holes have a type of the world."""
    for type in _types_in(form):
        if _VARIABLE.search(type):
            choices = (found for each in TYPES if (found := _matched(type, each)))
            return [each for found in choices for each in _instances(_filled(form, found))]
        if re.search(r"[\[|]", type) and type not in TYPES:
            return []
    return [form]


@functools.cache
def _types_in(form):
    return [
        re.sub(r"^([@=*]|(name|first|key|type|see|inner) )", "", type)
        for _, hole, names in _HOLE.findall(form)
        for type in (hole, *_declared(names).values())
    ]


def _declared(names):
    return dict(re.findall(r"(\w):(.+?)(?=, \w:|$)", names or ""))


@functools.cache
def _forms_for(table, type):
    forms = getattr(grammar, table).items()
    found = [(p, types, each) for p, each in forms if (types := _matched(p, type)) is not None]
    return [
        (pattern, form)
        for pattern, types, each in found
        for form in (_filled(form, types) for form in each)
        if _instances(form)
    ]


@functools.cache
def _paths(whole):
    """By type, the ways to the parts of an object, and whether each can be assigned to."""
    found = collections.defaultdict(list, {whole: [("", True)]})
    for pattern, steps in grammar.PARTS.items():
        for step, part, is_open in steps if (types := _matched(pattern, whole)) is not None else ():
            for type, ways in _paths(_filled(part, types)).items():
                found[type] += [
                    (_filled(step, types) + way, is_open if not way else can) for way, can in ways
                ]
    return dict(found)


def _is_flat(type):
    return all(each in _UNCHANGING or each == type for each in _paths(type))


class _Scope(NamedTuple):
    names: dict
    result: str | None = None
    fixed: frozenset = frozenset()
    """The names that must not be assigned to."""
    in_loop: bool = False
    nesting: int = 0


class _Writer:
    def __init__(self, dice, sharing):
        self.dice, self.sharing, self.count, self.helpers = dice, sharing, 0, []
        # Few types to a program, so that its statements meet at the same objects.
        self.roots = dice.sample(TYPES, 2) + dice.sample(TYPES[17:], 1)
        self.is_dense = sharing > 0.25
        if self.is_dense:
            self.roots = [dice.choice([t for t in TYPES if not _is_flat(t)])]
        self.theme = [type for root in self.roots for type in _paths(root)]

    def name(self):
        self.count += 1
        return f"{self.dice.choice('abcxyz')}{self.count}"

    def instance(self, form):
        options = _instances(form)
        tried = self.dice.choices(options, k=min(3 * len(options) - 2, 12 + 30 * self.is_dense))
        return next(filter(self.is_near, tried), tried[0])

    def is_near(self, form):
        return all(t in self.theme or t in TYPES[:4] or t not in TYPES for t in _types_in(form))

    def has_objects(self, form):
        return any(
            t == "call" or (t in self.theme and t not in _UNCHANGING) for t in _types_in(form)
        )

    def fill(self, form, scope, depth, is_new=False):
        form, given = self.instance(form), collections.defaultdict(self.name)

        def hole(found):
            label, what, names = found.groups()
            declared = {given[name]: type for name, type in _declared(names).items()}
            if what == "let":
                scope.names.update(declared)
                return ""
            inner = scope._replace(names=scope.names | declared)
            text = self.hole(what, inner, depth, is_new)
            if label:
                given[label] = text
            line = form[: found.start()].rpartition("\n")[2]
            return text.replace("\n", "\n" + " " * (len(line) - len(line.lstrip())))

        return re.sub(r"\$(\w)", lambda name: given[name[1]], _HOLE.sub(hole, form))

    def hole(self, what, scope, depth, is_new):
        dice, (word, _, type) = self.dice, what.partition(" ")
        if what in TYPES:
            return self.expression(what, scope, depth - 1, is_new)
        if what in grammar.PIECES:
            return self.fill(dice.choice(grammar.PIECES[what]), scope, depth)
        if what[0] == "*":
            return self.expression(what[1:], scope, depth - 1, dice.random() >= self.sharing)
        if what[0] in "@=":
            return self.place(what[1:], scope, what[0] == "=")
        match word:
            case "name":
                names = [n for n, t in scope.names.items() if t == type and n not in scope.fixed]
                return dice.choice(names) if names else self.name()
            case "first" | "key":
                keys = grammar.KEYS[type].split()
                return keys[0] if word == "first" or dice.random() < 0.95 else dice.choice(keys)
            case "type":
                return type.replace("Link | None", "Node | None")
            case "see":
                return self.seen(self.expression(type, scope, 3), type)
            case "call":
                return self.call(dice.choice(self.helpers), scope, 2) if self.helpers else "pass"
            case "leave" if scope.in_loop and dice.random() < 0.8:
                return dice.choice(["break", "continue"])
            case "leave":
                return (
                    f"return {self.expression(scope.result, scope, 2)}"
                    if scope.result
                    else "return"
                )
            case "inner":
                fixed = frozenset(scope.names)
                return self.body(_Scope(scope.names, type, fixed, nesting=2), dice.randint(0, 2))
        scope = scope._replace(in_loop=scope.in_loop or word == "loop", nesting=scope.nesting + 1)
        return "\n".join(self.statement(scope) for _ in range(dice.choice([1, 1, 2, 3])))

    def place(self, type, scope, is_target=False):
        def ways(roots):
            return [
                root + way
                for root, whole in roots
                for way, is_open in _paths(whole).get(type, ())
                if not is_target or (is_open and (way or root not in scope.fixed))
            ]

        fields = [
            (f"w.v{TYPES.index(each)}", each) for each in (*self.roots, type) if each in FIELDS
        ]
        near = ways(scope.names.items()) if self.dice.random() < 0.7 else []
        if not (options := near or ways(fields)):
            return self.name() if is_target else f"w.v{FIELDS.index('dict[str, Item]')}.get('a')"
        way = options[max(self.dice.choices(range(len(options)), k=2 if near else 1))]
        return self.fill(way, scope._replace(names={}), 0) if "`" in way else way

    def expression(self, type, scope, depth, is_new=False):
        dice = self.dice
        is_new = is_new and type not in _UNCHANGING
        if depth <= 0 or dice.random() < 0.35:
            if not is_new and dice.random() < 0.7:
                return self.place(type, scope)
            return self.literal(type, scope, depth)
        if (helpers := [h for h in self.helpers if h[2] == type]) and dice.random() < 0.3:
            return self.call(dice.choice(helpers), scope, depth)
        pattern, form = dice.choice(_forms_for("EXPRESSIONS", type))
        is_copy = (
            _is_flat(type) and pattern.startswith(("list[", "set[", "dict[")) and " or " not in form
        )
        if is_new and "@" in form:
            return self.literal(type, scope, depth)
        return self.fill(form, scope, depth, is_new and not is_copy)

    def literal(self, type, scope, depth):
        return self.fill(self.dice.choice(_forms_for("LITERALS", type))[1], scope, min(depth, 1))

    def call(self, helper, scope, depth):
        name, parameters, _, is_recursive = helper
        args = [self.expression(each, scope, depth - 1) for each in parameters]
        fuel = ["fuel - 1" if "fuel" in scope.fixed else "2"] * is_recursive
        return f"{name}({', '.join(['w', *args, *fuel])})"

    def statement(self, scope):
        is_compound = self.dice.random() < (0.35, 0.2, 0.1, 0)[min(scope.nesting, 3)]
        forms = grammar.COMPOUND if is_compound else grammar.SIMPLE
        form = self.dice.choice(forms)
        while self.is_dense and not self.has_objects(form := self.instance(form)):
            form = self.dice.choice(forms)
        if form.startswith("def") and scope.fixed:
            return "pass"
        return self.fill(form, scope, self.dice.choice([1, 2, 2, 3]))

    def seen(self, text, type):
        if type not in FIELDS:
            text, type = f"{text} or Item(0)", "Item"
        return f"w.seen{TYPES.index(type)}.append({text})"

    def body(self, scope, count):
        scope = scope._replace(names=dict(scope.names))
        lines = [self.statement(scope) for _ in range(count)]
        if scope.result:
            return "\n".join([*lines, f"return {self.expression(scope.result, scope, 2)}"])
        kept = [each for each in scope.names.items() if self.dice.random() < 0.8]
        return "\n".join(lines + [self.seen(*each) for each in kept])

    def helper(self):
        dice = self.dice
        names = {self.name(): dice.choice(self.theme) for _ in range(dice.randint(1, 3))}
        result, is_recursive = dice.choice([*names.values(), *self.theme]), dice.random() < 0.25
        helper = f"helper{len(self.helpers)}", [*names.values()], result, is_recursive
        scope, head, start = _Scope(names, result, nesting=1), ", ".join(["w", *names]), ""
        if is_recursive:
            scope = scope._replace(fixed=frozenset(["fuel"]))
            start = f"if fuel <= 0:\n    return {self.expression(result, scope, 1)}\n"
            self.helpers.append(helper)
            start += f"{(name := self.name())} = {self.call(helper, scope, 2)}\n"
            names[name], head = result, f"{head}, fuel"
        text = start + self.body(scope, dice.randint(0, 3))
        self.helpers += [helper] * (not is_recursive)
        return f"def {helper[0]}({head}):\n{textwrap.indent(text, '    ')}\n\n\n"

    def program(self):
        helpers = "".join(self.helper() for _ in range(self.dice.choice([0, 0, 1, 1, 2])))
        text = self.body(_Scope({}), self.dice.randint(3, 8))
        return f"{helpers}def program(w):\n{textwrap.indent(text, '    ')}\n"


class _Literals(_Writer):
    def expression(self, type, scope, depth, is_new=False):
        return self.literal(type, scope, depth)


@functools.cache
def _world_code(number):
    writer = _Literals(random.Random(number), 0)
    values = ", ".join(writer.literal(type, _Scope({}), 0) for type in FIELDS)
    return compile(f"World({values})", "<world>", "eval")


def new_world(number):
    return eval(_world_code(number), vars(random_world))


class _OutOfBounds(BaseException):
    """The run reaches a difference that the manual lists, or takes too long."""


class _Bounding(ast.NodeTransformer):
    def visit(self, node):
        if isinstance(node, ast.pattern):
            return node
        if isinstance(node, ast.AugAssign):
            check = f"try: bounded({ast.unparse(node.target)})\nexcept LookupError: pass"
            return [self.generic_visit(node), *ast.parse(check).body]
        node = self.generic_visit(node)
        if isinstance(node, ast.While):
            node.body.insert(0, ast.parse("bounded(0)").body[0])
        is_read = isinstance(getattr(node, "ctx", None), ast.Load)
        is_value = isinstance(node, ast.BinOp | ast.Call | ast.Compare) or (
            is_read and isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        )
        return ast.Call(ast.Name("bounded", ast.Load()), [node], []) if is_value else node


def _worlds_for(text, dice):
    """Those in which numbers stay exact and finite, and the program ends soon."""

    def bounded(value):
        nonlocal steps
        steps += 1
        is_large = isinstance(value, int | float) and not abs(value) < 2**31
        if (
            steps > 5000
            or is_large
            or (isinstance(value, str | bytes | list | tuple) and len(value) > 300)
        ):
            raise _OutOfBounds
        return value

    names = vars(random_world) | {"bounded": bounded}
    tree = ast.fix_missing_locations(_Bounding().visit(ast.parse(text)))
    exec(compile(tree, "<bounded>", "exec"), names)
    ended, failed = [], []
    for number in dice.sample(range(64), 4):
        steps = 0
        with contextlib.suppress(_OutOfBounds):
            (failed if _failure_of(names["program"], new_world(number)) else ended).append(number)
    return ended[:2] + failed[:1] if ended or dice.random() < 0.2 else []


def _failure_of(program, world):
    try:
        with np.errstate(all="ignore"):
            program(world)
    except (ArithmeticError, LookupError, ValueError, AssertionError, RuntimeError) as error:
        return type(error).__name__
    return None


class Program(NamedTuple):
    seed: int
    text: str
    worlds: list[int]


def program_for(seed, sharing=SHARING):
    dice = random.Random(seed)
    while True:
        text = _Writer(dice, sharing).program()
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            if worlds := _worlds_for(text, dice):
                return Program(seed, text, worlds)


# ---- Running them -------------------------------------------------------------------------------


class Outcome(NamedTuple):
    verdict: str
    """One of "agreed", "refused" and "differed"."""
    why: str = ""


def _loaded(path, text, names):
    path.write_text(text, encoding="utf-8")
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        exec(compile(text, str(path), "exec"), names := vars(random_world) | names)
    return names


def _kernel_for(functions, folder, checked=False):
    names = {f"program{seed}": function for seed, function in functions.items()}
    text = "def dispatch(w: World, seed: int):\n" + "".join(
        f"    if seed == {seed}:\n        program{seed}(w)\n        return\n" for seed in functions
    )
    path = folder / f"dispatch{min(functions)}_{len(functions)}.py"
    return cn.kernel(checked=checked)(_loaded(path, text, names)["dispatch"])


def _plain(value, nodes):
    """A form for ==, in which each node is spelled out once and then has its number."""
    if isinstance(value, Node):
        if id(value) in nodes:
            return nodes[id(value)]
        nodes[id(value)] = len(nodes)
    if dataclasses.is_dataclass(value):
        return type(value), {name: _plain(each, nodes) for name, each in vars(value).items()}
    if isinstance(value, dict):
        return {key: _plain(value[key], nodes) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return [_plain(each, nodes) for each in value]
    return value


def _has_nodes(program):
    fields = re.findall(r"w\.v(\d+)", program.text)
    return "Node(" in program.text or any("Link" in TYPES[int(at)] for at in fields)


def _difference(program, function, kernel):
    for number in program.worlds:
        expected, failure = new_world(number), None
        with cn.to_device(expected, World) as nest:
            try:
                kernel.forall(1)(nest, program.seed)
                nest.synchronize()
            except cn.KernelError as error:
                failure = error
            wanted = _failure_of(function, expected)
            # Of two failures in one expression, either may come first.
            if bool(wanted) != bool(failure) or (
                failure and not (failure.kind or "").endswith("Error")
            ):
                return f"world {number}: Python raises {wanted}, and the kernel {failure}"
            (_, ours), (_, theirs) = _plain(nest.to_host(), {}), _plain(expected, {})
            for name in theirs:
                if ours[name] != theirs[name]:
                    return f"world {number}: {name} is {ours[name]}, and in Python {theirs[name]}"
            # A thread that fails frees nothing, and neither is a node ever freed.
            if not (failure or _has_nodes(program)) and (leaks := nest.leaks()):
                return f"world {number}: it leaks {leaks}"
    return None


def outcomes_of(programs, checked=False, most_on_gpu=4):
    """By seed. Those that are accepted share kernels, since compiling takes most of the time."""
    found, functions = {}, {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for seed, text, _ in programs:
            function = _loaded(folder / f"program{seed}.py", text, {})["program"]
            try:
                assert _kernel_for({seed: function}, folder).source
                functions[seed] = function
            except cn.CompileError as error:
                is_placed = re.match(r".*\.py:\d+: ", str(error))
                found[seed] = Outcome("refused" if is_placed else "differed", str(error))
            except Exception:
                found[seed] = Outcome("differed", traceback.format_exc(-4))
        # NVRTC's time grows faster than a kernel's length.
        seeds, step = list(functions), most_on_gpu if cn.backend() == "cuda" else len(programs) + 1
        groups = (seeds[start : start + step] for start in range(0, len(seeds), step))
        waiting = [{seed: functions[seed] for seed in group} for group in groups]
        for group in waiting:
            kernel = _kernel_for(group, folder, checked)
            try:
                kernel.forall(1)
            except cn.CompileError as error:
                named = {int(each) for each in re.findall(r"program(\d+)\.py", str(error))}
                if len(group) == 1:
                    lines = re.findall(r".*(?:error:|required from here).*", str(error))
                    found[min(group)] = Outcome("differed", "\n".join(lines[:3]) or str(error))
                    continue
                apart = [[seed] for seed in named & {*group}] or [[*group][::2]]
                rest = [seed for seed in group if not any(seed in each for each in apart)]
                waiting += [{seed: group[seed] for seed in each} for each in (*apart, rest) if each]
                continue
            for program in (each for each in programs if each.seed in group):
                try:
                    why = _difference(program, group[program.seed], kernel)
                except cn.Error as error:
                    why = repr(error)
                found[program.seed] = Outcome("differed", why) if why else Outcome("agreed")
    return found


def build_quickly():
    """With little optimisation. NVRTC has the option from 12.9 on."""
    compile_text = translate.compile_text
    translate.compile_text = lambda text, flags, *more: compile_text(text, [*flags, "-Og"], *more)
    decorator.Module = lambda *sources, options, **more: cn.Module(
        *sources, options=[*options, "-Ofc=min"], **more
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="the number of the first program")
    parser.add_argument("--batch", type=int, default=100, help="programs to a compile")
    parser.add_argument("--sharing", type=float, default=SHARING)
    parser.add_argument("--checked", action="store_true")
    parser.add_argument("--show", action="store_true", help="print each program and its outcome")
    parser.add_argument("--quick", action="store_true", help="build with little optimisation")
    options = parser.parse_args()
    if options.quick:
        build_quickly()
    verdicts, refusals = collections.Counter(), collections.Counter()
    seeds = range(options.seed, options.seed + options.count)
    for start in range(0, options.count, options.batch):
        programs = [program_for(n, options.sharing) for n in seeds[start : start + options.batch]]
        outcomes = outcomes_of(programs, options.checked, 20 if options.quick else 4)
        for seed, text, _ in programs:
            verdict, why = outcomes[seed]
            verdicts[verdict] += 1
            if verdict == "refused":
                refusals[re.sub(r"\d+", "N", why.split(": ", 1)[1].partition("\n")[0])[:110]] += 1
            if options.show or verdict == "differed":
                print(f"{text * options.show}program {seed} {verdict}: {why}\n", flush=True)
        print(dict(verdicts), file=sys.stderr, flush=True)
    for message, count in refusals.most_common():
        print(f"{count:6} {message}")
    print(", ".join(f"{verdicts[each]} {each}" for each in ("agreed", "refused", "differed")))
    return bool(verdicts["differed"])


if __name__ == "__main__":
    sys.exit(main())
