"""What a nest's memory is used for: its counts, and their display as text and in a notebook."""

from dataclasses import dataclass
from html import escape

from cunest._native import Nest
from cunest.devices.code import provide_service
from cunest.errors import Error
from cunest.transfer.plan import plan_of

# Okabe and Ito's palette, whose colours stay apart for colour-blind readers.
_FIELD_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#f0e442")
_OTHERS, _LEAKED, _UNUSED = "#777777", "#d55e00", "#88888833"


@dataclass(frozen=True)
class Stats:
    """`live_bytes` counts sizes as asked for; `reserved_bytes`, all that the nest holds."""

    live_blocks: int
    live_bytes: int
    reserved_bytes: int
    failed_allocations: int

    def __str__(self) -> str:
        rows = self._rows()
        width = max(len(name) + len(count) for name, count in rows) + 2
        return "\n".join(name + count.rjust(width - len(name)) for name, count in rows)

    def _repr_html_(self) -> str:
        return _table(self._rows())

    def _rows(self) -> list[tuple[str, str]]:
        return [(name.replace("_", " "), f"{count:,}") for name, count in vars(self).items()]


Stats.__module__ = "cunest.nest"  # where pickles look for it


def stats_of(nest: Nest) -> Stats:
    provide_service(nest.device)
    with nest.settled():
        return Stats(*nest.stats())


def html_of(nest: Nest, title: str) -> str:
    """`title`, over a bar of the nest's reserved memory and its legend.

    It waits for the nest's work, and leaves a pending error for the next call to raise.
    """
    heading = f"<div><code>{escape(title)}</code></div>"
    try:
        nest.check_open()
        nest.wait()
        if not nest.is_settled():
            return heading + "<div>An error is pending, or a captured graph may be using it.</div>"
        parts = _parts(nest)
    except Error as error:
        return heading if nest.closed else f"{heading}<div>{escape(str(error))}</div>"
    bar = "".join(
        f'<div title="{escape(name)}" style="flex:{size};background:{colour}"></div>'
        for name, size, colour in parts
    )
    legend = _table(
        [
            (f'<span style="color:{colour}">■</span> {escape(name)}', f"{size:,} bytes")
            for name, size, colour in parts
        ]
    )
    style = "display:flex;height:1.2em;max-width:40em;margin:0.4em 0"
    return f'{heading}<div style="{style}">{bar}</div>{legend}'


def _parts(nest: Nest) -> list[tuple[str, int, str]]:
    """The name, bytes and colour of each part of the reserved memory, the largest fields first."""
    provide_service(nest.device)
    with nest.settled() as reader:
        stats = Stats(*nest.stats())
        found = [] if nest.type is None else reader.bytes_by_field(plan_of(nest.type), nest.address)
    fields = sorted(
        ((f"{struct.name}.{field}" if struct else "root", size) for struct, field, size in found),
        key=lambda each: (-each[1], each[0]),
    )
    parts = [(*field, colour) for field, colour in zip(fields, _FIELD_COLOURS, strict=False)]
    reached = sum(size for _, size in fields)
    parts += [
        ("other fields", reached - sum(size for _, size, _ in parts), _OTHERS),
        ("live" if nest.type is None else "leaked", stats.live_bytes - reached, _LEAKED),
        ("reserved and not in use", stats.reserved_bytes - stats.live_bytes, _UNUSED),
    ]
    return [part for part in parts if part[1] > 0]


def _table(rows: list[tuple[str, str]]) -> str:
    row = '<tr><td style="text-align:left">{}</td><td style="text-align:right">{}</td></tr>'
    return f"<table>{''.join(row.format(*each) for each in rows)}</table>"
