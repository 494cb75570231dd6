"""Decides which names refer and which own, and refuses code in which a copy could be told apart.

Containers hold their items by value, where Python's share them. This walks each function with the
places that each name may refer to, and the pairs of places that are one object in Python.

- A change to one place of a pair spoils the other. Reading a spoiled place is refused, and so is
  spoiling one that outlives the function.
- A change that moves or destroys what a name refers to makes the name stale. If a stale name is
  used, it gets a copy of its own instead, and the first rule applies to that.
- A copy is first tried as a move, and stays one if nothing reads the source afterwards.

A function takes its arguments to be different objects, and tells its callers where that matters.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence

from cunest.schema.cycles import on_cycles
from cunest.schema.model import Pointer, Span, Struct, Type
from cunest.schema.walk import children, held_by, inline_parts, reachable
from cunest.translate import kinds
from cunest.translate.kinds import is_mutable, is_object
from cunest.translate.places import (
    NOWHERE,
    RESULT,
    CallersObject,
    Place,
    Places,
    is_above,
    is_over,
    overlap,
    rest_of,
    under,
)
from cunest.translate.source import At, Refusal
from cunest.translate.storage import (
    State,
    Storage,
    Summary,
    Use,
    Write,
    can_refer,
    joined,
    referent,
)
from cunest.translate.tree import (
    ANY,
    ITEM,
    TARGET,
    Address,
    Allocate,
    Assign,
    Call,
    Change,
    Compute,
    Const,
    Do,
    Effect,
    Expr,
    Function,
    If,
    Jump,
    Loop,
    Name,
    Part,
    Raise,
    Return,
    Stmt,
    Unset,
    Variable,
    expressions_in,
    statements_in,
)

_MOST_ROUNDS = 30


def analyse(functions: Sequence[Function], shared: Iterable[Variable]) -> dict[Function, Storage]:
    """Callees come first, and the kernel last."""
    storage = {each: Storage(is_mutable(each.result)) for each in functions}
    values = (e for f in functions for s in statements_in(f.body) for e in expressions_in(s))
    types = {each.type for each in values} | {p.type for p in functions[-1].parameters}
    pointed = {each.target for each in reachable(*types) if isinstance(each, Pointer)}
    is_recursive = bool(recursive_in(functions))
    for _ in range(_MOST_ROUNDS):
        before = [(each.summary.facts(), each.returns_reference) for each in storage.values()]
        for function in functions:
            is_kernel = function is functions[-1]
            while _Walk(function, storage, pointed, [*shared] if is_kernel else None).run():
                pass
        if not is_recursive or before == [
            (s.summary.facts(), s.returns_reference) for s in storage.values()
        ]:
            break
    else:
        raise Refusal(
            "the recursion here shares its objects in too many ways; pass copies", functions[-1].at
        )
    for each in storage.values():
        if each.refusal:
            raise each.refusal
    return storage


def callees_of(function: Function) -> list[Function]:
    values = (
        each for statement in statements_in(function.body) for each in expressions_in(statement)
    )
    return list(dict.fromkeys(each.function for each in values if isinstance(each, Call)))


def recursive_in(functions: Sequence[Function]) -> set[Function]:
    numbers = {function: number for number, function in enumerate(functions)}
    edges = [[numbers[callee] for callee in callees_of(function)] for function in functions]
    return {functions[number] for number in on_cycles(len(functions), edges.__getitem__)}


class _Walk:
    def __init__(
        self,
        function: Function,
        everyone: dict[Function, Storage],
        pointed: set[Type],
        shared: list[Variable] | None,
    ) -> None:
        self._function, self._everyone, self._pointed = function, everyone, pointed
        self._is_kernel, self._shared = shared is not None, shared or []
        self._storage, self._summary = everyone[function], Summary()
        self._outer = {*function.parameters, *self._shared}
        self._state: State | None = State()
        self._loops: list[tuple[list[State | None], list[State | None]]] = []
        self._keep: set[Use] = set()
        self._own: set[Variable] = set()
        self._is_outdated = False

    def run(self) -> bool:
        """Whether it has changed a decision, and so must run again."""
        storage, function = self._storage, self._function
        storage.moved, storage.lenders, storage.refusal = set(), {}, None
        self._choose_referring()
        for each in self._outer:
            if each in storage.referring:
                self.state.targets[each] = self._with_heap([Place(each, ())], each.type)
            if is_mutable(each.type):
                self.state.pairs |= {
                    (Place(each, ()), original := Place(CallersObject(each), ())),
                    (original, Place(each, ())),
                }
        self._block(function.body)
        storage.kept |= self._keep
        # A name may be stale only because of a move that is now undone.
        storage.owning |= set() if self._keep else self._own
        storage.summary = self._summary
        return bool(self._keep or self._own or self._is_outdated)

    def _choose_referring(self) -> None:
        storage, ways = self._storage, dict[Variable, list[Expr | None]]()
        for each in statements_in(self._function.body):
            if isinstance(each, Assign) and can_refer(each.variable.type):
                ways.setdefault(each.variable, []).append(referent(each.value, self._everyone))
        storage.referring = {each for each in self._outer if can_refer(each.type)}
        named = Counter(e.variable for each in ways.values() for e in each if isinstance(e, Name))

        def is_new(value: Expr | None) -> bool:
            """A comprehension's result, say, which one name alone is given."""
            if not isinstance(value, Name):
                return value is None or value.type == kinds.NONE
            made = value.variable
            is_own = not (made.is_users or made.is_constant or made in self._outer)
            return is_own and named[made] == 1 and all(map(is_new, ways.get(made, ())))

        for variable, found in ways.items():
            is_place = [not is_new(each) for each in found]
            wanted = any(is_place) if is_mutable(variable.type) else all(is_place)
            if isinstance(variable.type, Span) or (
                wanted and variable not in storage.owning and not variable.is_constant
            ):
                storage.referring.add(variable)

    @property
    def state(self) -> State:
        assert self._state
        return self._state

    def _refuse(self, message: str, at: At | None = None) -> None:
        self._storage.refusal = self._storage.refusal or Refusal(message, at or self._statement.at)

    def _is_outer(self, place: Place) -> bool:
        return place.root in self._outer or isinstance(place.root, Struct)

    def _with_heap(self, places: Iterable[Place], type: Type) -> Places:
        """A pointer may lead to any object of its class that outlives the function."""
        places = frozenset(places)
        structs = [
            t for t in kinds.alternatives(type)[0] if isinstance(t, Struct) and t in self._pointed
        ]
        return (
            places | {Place(each, ()) for each in structs}
            if structs and any(map(self._is_outer, places))
            else places
        )

    # ---- Statements -----------------------------------------------------------------------------

    def _block(self, block: Sequence[Stmt]) -> None:
        for statement in block:
            if self._state is None:
                return
            if isinstance(statement, Loop):
                self._loop(statement)
            elif isinstance(statement, Jump):
                self._loops[-1][statement.word == "continue"].append(self._state)
                self._state = None
            elif isinstance(statement, Unset):
                self._reset(statement.variable, statement)
                self.state.targets[statement.variable] = NOWHERE
            else:
                assert isinstance(statement, Do)
                self._simple(statement)
            if isinstance(statement, If) and (before := self._state):
                ends = []
                for inner in statement.blocks():
                    self._state = before.copy()
                    self._block(inner)
                    ends.append(self._state)
                self._state = joined(*ends)

    def _loop(self, loop: Loop) -> None:
        head = self.state
        while True:
            self._state = head.copy()
            self._simple(loop)
            is_endless = isinstance(loop.value, Const) and loop.value.value
            ended = None if is_endless else self.state.copy()
            self._loops.append(([], []))
            self._block(loop.body)
            breaks, continues = self._loops.pop()
            self._state = joined(self._state, *continues)
            self._block(loop.steps)
            again = joined(head, self._state)
            assert again
            if again.key() == head.key():
                self._state = joined(ended, *breaks)
                return
            head = again

    def _simple(self, statement: Do) -> None:
        self._statement, value = statement, statement.value
        self._touched: Counter[object] = Counter()
        self._moves: dict[Use, object] = {}
        if isinstance(statement, Assign):
            self._assign(statement)
        elif isinstance(statement, Return):
            self._return(value)
        else:
            self._read(value)
        # C++ may evaluate the other use after the move.
        self._keep |= {each for each, root in self._moves.items() if self._touched[root] > 1}
        state = self.state
        if any(isinstance(a.root, Expr) for a, _ in state.pairs):
            state.pairs = frozenset(
                p for p in state.pairs if not any(isinstance(e.root, Expr) for e in p)
            )
        state.spoiled = {
            place: why for place, why in state.spoiled.items() if not isinstance(place.root, Expr)
        }
        if isinstance(statement, Return | Raise):
            self._state = None

    def _assign(self, statement: Assign) -> None:
        variable, value, storage = statement.variable, statement.value, self._storage
        if not is_object(variable.type):
            self._read(value)
            return
        place = referent(value, self._everyone)
        if variable in storage.referring and place:
            storage.slots.pop(statement, None)
            targets = self._read(place)
        else:
            owner = variable
            if variable in storage.referring:
                if isinstance(variable.type, Span):
                    self._refuse(
                        "this array would not outlive the line; give the object that holds it a "
                        "name"
                    )
                owner = storage.slots.setdefault(statement, Variable(variable.name, variable.type))
            new = Place(Expr(variable.type), ())
            self._take(value, self._read(value), [new])
            self._reset(owner, statement)
            targets = frozenset([Place(owner, ())])
            self._inherit([new], targets)
        if variable in storage.referring:
            self.state.targets[variable] = targets
            self.state.stale.pop(variable, None)
            self.state.doubts.pop(variable, None)
            lenders = storage.lenders.setdefault(variable, set())
            lenders |= {
                p.root for p in targets if isinstance(p.root, Variable) and not self._is_outer(p)
            }

    def _reset(self, owner: Variable, statement: Stmt) -> None:
        state = self.state
        state.pairs = frozenset(
            pair for pair in state.pairs if all(each.root is not owner for each in pair)
        )
        state.spoiled = {
            place: why for place, why in state.spoiled.items() if place.root is not owner
        }
        state.stale.pop(owner, None)
        for variable, targets in state.targets.items():
            if any(place.root is owner for place in targets):
                state.stale.setdefault(variable, statement.at)

    def _return(self, value: Expr) -> None:
        storage, summary = self._storage, self._summary
        place = referent(value, self._everyone) if storage.returns_reference else None
        places = self._read(place or value)
        if storage.returns_reference and not (place and all(map(self._is_outer, places))):
            storage.returns_reference, self._is_outdated = False, True
        elif storage.returns_reference:
            summary.results |= places
        elif is_object(value.type):
            self._take(value, places, [Place(RESULT, ())])
        for a, b in self.state.pairs:
            lasts = [self._is_outer(p) or p.root is RESULT or _is_constant(p) for p in (a, b)]
            is_unchanged = b == Place(CallersObject(a.root), a.path)
            if lasts[0] and (lasts[1] or isinstance(b.root, CallersObject)) and not is_unchanged:
                summary.pairs |= {(a, b)}

    # ---- Expressions ----------------------------------------------------------------------------

    def _read(self, value: Expr) -> Places:
        return self._unspoiled(self._places(value))

    def _unspoiled(self, places: Places) -> Places:
        for spoiled, causes in self.state.spoiled.items():
            if any(overlap(spoiled, place) for place in places):
                self._keep |= {cause for cause in causes if isinstance(cause, Use)}
                for cause in causes:
                    if isinstance(cause, Stmt):
                        self._refuse(
                            _shared(f"line {self._statement.at.line} then reads the other"),
                            cause.at,
                        )
        return places

    def _places(self, value: Expr) -> Places:
        if isinstance(value, Name):
            return self._of_name(value.variable) if is_object(value.type) else NOWHERE
        if isinstance(value, Part):
            wholes = self._places(value.args[0])
            for index in value.args[1:]:
                self._read(index)
            if value.step == TARGET:
                return frozenset([Place(value.type, ())])
            return self._with_heap(under(wholes, value.step), value.type)
        if isinstance(value, Change):
            return self._change(value)
        args = [self._read(each) for each in value.parts()]
        if isinstance(value, Call):
            return self._call(value, args)
        if isinstance(value, Address):
            self._pin(args[0], self._statement.at)
        result = Place(children(value.type)[0] if isinstance(value, Allocate) else value, ())
        for arg, step, source in value.takes if isinstance(value, Compute) else ():
            self._take(value.parts()[arg], args[arg], under([result], step), source)
        return frozenset([result]) if is_mutable(value.type) else NOWHERE

    def _of_name(self, variable: Variable) -> Places:
        state = self.state
        if variable not in self._storage.referring:
            self._touched[variable] += 1
            return frozenset([Place(variable, ())])
        places = state.targets.get(variable, NOWHERE)
        self._touched.update({place.root for place in places})
        if at := state.stale.get(variable):
            if isinstance(variable.type, Span) or variable in self._outer:
                self._refuse(
                    f"line {at.line} may have moved or freed what this refers to; index its "
                    "container again here"
                )
            else:
                self._own.add(variable)
        for changed in state.doubts.get(variable, ()):
            for place in filter(self._is_outer, places):
                if place.root != changed.root:
                    self._summary.apart.setdefault((changed, place), self._statement.at)
        return places

    def _take(
        self, value: Expr, places: Places, targets: Iterable[Place], source: str = ""
    ) -> None:
        """It is copied or moved to `targets`. With `source`, its items are."""
        if not is_object(value.type):
            return
        (first, *others), targets = places or [None], list(targets)
        is_whole = (
            first
            and not others
            and not first.path
            and not source
            and not isinstance(value.type, Span)
        )
        use = Use(self._statement, value)
        owner = first.root if first and is_whole else None
        is_local = (
            isinstance(owner, Variable) and owner not in self._outer and not owner.is_constant
        )
        is_view = isinstance(value, Part) or (
            isinstance(value, Name)
            and value.variable in self._storage.referring
            and not is_mutable(value.type)
        )
        is_moved = (
            is_local and isinstance(value, Name) and not is_view and use not in self._storage.kept
        )
        if (
            is_moved
            and first
            and kinds.spelled(getattr(owner, "type", value.type)) == kinds.spelled(value.type)
        ):
            self._storage.moved.add(use)
            self._moves[use] = owner
            self._inherit(places, targets)
            self.state.spoiled[first] = self.state.spoiled.get(first, frozenset()) | {use}
            self.state.pairs = frozenset(
                p for p in self.state.pairs if all(each.root is not owner for each in p)
            )
        elif any(map(is_mutable, children(value.type) if source else [value.type])):
            self._share(under(places, source), targets)

    def _inherit(self, sources: Iterable[Place], targets: Iterable[Place]) -> None:
        """What was one object with a source is one with the targets too."""
        state, new = self.state, set()
        for source in sources if state.pairs else ():
            for a, b in state.pairs:
                if not overlap(a, source):
                    continue
                for target in targets:
                    mine, theirs = (
                        target.extended(rest_of(a, source)),
                        b.extended(rest_of(source, a)),
                    )
                    new.add((mine, theirs))
                    if is_above(source, b):
                        new.add((mine, target.extended(rest_of(b, source))))
        state.pairs |= new | {(b, a) for a, b in new}

    def _share(self, sources: Iterable[Place], targets: Iterable[Place]) -> None:
        sources, targets = list(sources), list(targets)
        self._inherit(sources, targets)
        self._pair(sources, targets)

    def _pair(self, these: list[Place], those: list[Place]) -> None:
        self.state.pairs |= {pair for a in these for b in those for pair in ((a, b), (b, a))}

    def _unpair(self, places: Places) -> None:
        """What lay there is gone, if that is one certain place."""
        for place in places if len(places) == 1 else ():
            if isinstance(place.root, Variable) and not {ITEM, ANY} & {*place.path}:
                start = len(place.path)
                self.state.pairs = frozenset(
                    pair
                    for pair in self.state.pairs
                    if not any((p.root, p.path[:start]) == place for p in pair)
                )

    def _pin(self, places: Places, at: At) -> None:
        for place in places:
            if not self._is_outer(place):
                self._refuse(
                    "a pointer to this would outlive it; hold the object by pointer, as cn.Ref[T] "
                    "does",
                    at,
                )
            self._summary.pinned.setdefault(place, at)

    # ---- Changes --------------------------------------------------------------------------------

    def _change(self, change: Change) -> Places:
        args = [
            self._places(each) if at < change.targets else self._read(each)
            for at, each in enumerate(change.args)
        ]
        for each in change.args[: change.targets]:
            if change.step or change.yields:
                self._read(each)
        given = []
        if change.is_filter:
            self._unpair(args[0])
        for arg, step, source in change.takes:
            given.append((new := Place(Expr(change.type), ()), step))
            self._take(change.args[arg], args[arg], [new], source)
        result = frozenset([Place(change, ())])
        targets = [under(places, change.step) for places in args[: change.targets]]
        if change.yields:
            self._inherit(targets[0], result)
        for target, places in zip(change.args, targets, strict=False):
            gone = children(target.type) if change.step == ITEM else [target.type]
            parts = (
                inline_parts if change.effect is Effect.MOVES and change.step != ANY else held_by
            )
            held = (part for each in gone for part in parts(each) if part in self._pointed)
            pointed = next(held, None) if change.effect is not Effect.KEEPS else None
            assert pointed is None or isinstance(pointed, Struct)
            for place in places:
                self._write(Write(place, change.effect, pointed), target, self._statement.at)
        if change.effect is Effect.DESTROYS and not change.step and change.targets == 1:
            self._unpair(args[0])
        for new, step in given:
            self._inherit([new], under(args[0], step))
        if change.yields and change.targets == 2:
            self._inherit(targets[1], targets[0])
            self._inherit(result, targets[1])
        return result if is_mutable(change.type) else NOWHERE

    def _write(self, write: Write, through: Expr | None, at: At) -> None:
        """A name is never under a part of what it refers to, so one that leads there stays good."""
        state, summary, place = self.state, self._summary, write.place
        while isinstance(through, Part) and through.step != TARGET:
            through = through.args[0]
        if _is_constant(place):
            self._refuse(
                "a kernel cannot change a constant of its module; copy it, or pass it in a nest"
            )
        # The object itself may have been moved away, or be paired with a changed one.
        for spoiled, causes in state.spoiled.items():
            if is_above(spoiled, place):
                self._keep |= {cause for cause in causes if isinstance(cause, Use)}
        if self._is_outer(place):
            summary.writes.setdefault(write, at)
            if write.pointed and (self._is_kernel or isinstance(place.root, Struct)):
                name = write.pointed.name
                self._refuse(
                    f"pointers may lead to a {name} that this moves or replaces; hold those by "
                    f"pointer, as list[cn.Ref[{name}]] does",
                    at,
                )
        for a, b in state.pairs:
            if is_over(a, place):
                self._spoil(b.extended(rest_of(place, a)), at)
        if self._is_outer(place):
            self._keep_apart(place, at)
        if write.effect is Effect.KEEPS:
            return
        for variable, targets in state.targets.items():
            if isinstance(through, Name) and variable is through.variable:
                continue
            if any(is_above(place, target) for target in targets):
                state.stale.setdefault(variable, at)
            elif self._is_outer(place) and any(
                self._is_outer(t) and t.root != place.root for t in targets
            ):
                state.doubts[variable] = state.doubts.get(variable, NOWHERE) | {place}

    def _keep_apart(self, changed: Place, at: At) -> None:
        """It must be in no other argument that has been copied."""
        for a, b in self.state.pairs:
            is_copied = self._is_outer(a) and not isinstance(b.root, CallersObject)
            if is_copied and a.root != changed.root:
                self._summary.apart.setdefault((a, Place(changed.root, changed.path[:-1])), at)

    def _spoil(self, place: Place, at: At) -> None:
        if isinstance(place.root, CallersObject):
            original = Place(place.root.of, place.path)
            self._summary.writes.setdefault(Write(original, Effect.KEEPS, None), at)
            self._keep_apart(original, at)
        elif self._is_outer(place) or _is_constant(place):
            self._refuse(_shared("the other would not change"))
        else:
            self.state.spoiled[place] = self.state.spoiled.get(place, frozenset()) | {
                self._statement
            }

    def _call(self, call: Call, args: list[Places]) -> Places:
        callee, storage = call.function, self._everyone[call.function]
        summary, here = storage.summary, self._statement.at
        given: dict[object, tuple[Expr | None, Places]] = {
            RESULT: (None, frozenset([Place(call, ())]))
        }
        for parameter, value, places in zip(callee.parameters, call.args, args, strict=True):
            given[parameter] = (
                value,
                NOWHERE if Use(self._statement, value) in self._storage.copied else places,
            )

        def mine(place: Place) -> list[Place]:
            root = place.root.of if isinstance(place.root, CallersObject) else place.root
            return (
                [each.extended(place.path) for each in given[root][1]] if root in given else [place]
            )

        for (changed, used), at in summary.apart.items():
            for a, b in ((a, b) for a in mine(changed) for b in mine(used)):
                arg = given.get(used.root, (None,))[0]
                if is_above(a, b) and arg and not is_mutable(arg.type):
                    self._storage.copied.add(Use(self._statement, arg))
                    self._is_outdated = True
                elif is_above(a, b):
                    self._refuse(
                        f"{callee.name} changes one argument while line {at.line} still needs "
                        "another that may be part of it; pass an index, or a copy"
                    )
                elif a.root != b.root and self._is_outer(a) and self._is_outer(b):
                    self._summary.apart.setdefault((a, b), at)
        for place, at in summary.pinned.items():
            self._pin(frozenset(mine(place)), at)
        for write in summary.writes:
            for place in mine(write.place):
                self._write(
                    write._replace(place=place), given.get(write.place.root, (None,))[0], here
                )
        # The callee may read one argument after it has changed the same object through another.
        for places in args if summary.writes else ():
            self._unspoiled(places)

        def came_from(a: Place, b: Place) -> bool:
            return (a, Place(CallersObject(b.root), b.path)) in summary.pairs

        def order(a: Place, b: Place) -> int:
            """In another order, a place would inherit the pair that it has just been given."""
            is_copy = came_from(a, b) or not (b.root in given or came_from(b, a))
            return 0 if isinstance(b.root, CallersObject) else 1 if is_copy else 2

        for a, b in sorted(summary.pairs, key=lambda pair: (order(*pair), *map(_spelled, pair))):
            (self._inherit, self._share, self._pair)[order(a, b)](mine(b), mine(a))
        if storage.returns_reference:
            return self._with_heap((p for each in summary.results for p in mine(each)), call.type)
        return given[RESULT][1] if is_mutable(call.type) else NOWHERE


def _spelled(place: Place) -> tuple[str, ...]:
    return getattr(getattr(place.root, "of", place.root), "name", ""), *place.path


def _is_constant(place: Place) -> bool:
    return isinstance(place.root, Variable) and place.root.is_constant


def _shared(consequence: str) -> str:
    return (
        "this changes an object that Python would hold in two places, but a kernel's containers "
        f"hold copies, and {consequence}; store it after its last change, store a copy such as "
        "list(x), or take it from its container again"
    )
