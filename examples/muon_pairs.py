"""Compute the mass of each pair of oppositely charged muons, with Arrow in and out.

    python examples/muon_pairs.py [EVENTS.parquet] [--events 10000000]

The file has the ragged columns Muon_pt, Muon_eta, Muon_phi, Muon_mass and Muon_charge. Without
one, the events are random. `--events` repeats them. Each batch gets nests of its own, beside one
calibration nest that lasts; NumPy checks every mass.
"""

import argparse
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

import cunest as cn


@dataclass
class Muon:
    pt: cn.f32
    eta: cn.f32
    phi: cn.f32
    mass: cn.f32
    charge: cn.i32


@dataclass
class Calibration:
    """Transverse momentum is scaled by `scales[k]`, where k edges lie below the muon's |eta|."""

    edges: list[cn.f32]
    scales: list[cn.f32]


# Made-up corrections of a realistic size.
CALIBRATION = Calibration(edges=[0.875, 1.25, 2.125], scales=[1.0005, 1.001, 0.998, 0.995])


class Momentum(NamedTuple):
    x: float
    y: float
    z: float
    energy: float


def momentum_of(muon: Muon, calibration: Calibration) -> Momentum:
    below = sum(edge < abs(muon.eta) for edge in calibration.edges)
    pt = float(muon.pt) * float(calibration.scales[below])  # or it would stay a float32
    z = pt * math.sinh(muon.eta)
    energy = math.sqrt(pt * pt + z * z + float(muon.mass) ** 2)
    return Momentum(pt * math.cos(muon.phi), pt * math.sin(muon.phi), z, energy)


def mass_of_pair(a: Momentum, b: Momentum) -> float:
    x, y, z, energy = a.x + b.x, a.y + b.y, a.z + b.z, a.energy + b.energy
    return math.sqrt(max(0.0, energy * energy - x * x - y * y - z * z))


@cn.kernel
def find_masses(
    masses: cn.Rows[cn.f32], events: list[list[Muon]], calibration: Calibration
) -> None:
    muons, row = events[cn.index()], masses[cn.index()]
    for i, a in enumerate(muons):
        for j in range(i + 1, len(muons)):
            b = muons[j]
            if a.charge != b.charge:
                row.append(mass_of_pair(momentum_of(a, calibration), momentum_of(b, calibration)))


COLUMNS = {field.name: f"Muon_{field.name}" for field in fields(Muon)}


def muons_of(table: pa.Table) -> pa.Array:
    """One list of muons for each event, from a column of lists for each of their fields."""
    columns = [table[name].combine_chunks() for name in COLUMNS.values()]
    muons = pa.StructArray.from_arrays([column.flatten() for column in columns], list(COLUMNS))
    offsets = columns[0].offsets.to_numpy()
    return pa.LargeListArray.from_arrays(offsets - offsets[0], muons)


def pair_masses(events: pa.Array, calibration: cn.Nest[Calibration]) -> pa.Array:
    """A list of masses for each event."""
    with (
        cn.to_device(events, list[list[Muon]]) as muons,
        cn.zeros(cn.Rows[cn.f32], len(events)) as masses,
    ):
        find_masses.forall(len(events))(masses, muons, calibration)
        return masses.to_arrow()


def masses_in_numpy(events: pa.Array) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """How many pairs each event has, and all their masses in order."""
    counts = events.value_lengths().to_numpy()
    pt, eta, phi, mass, charge = (c.to_numpy().astype(float) for c in events.flatten().flatten())
    pt *= np.array(CALIBRATION.scales, np.float32)[np.searchsorted(CALIBRATION.edges, abs(eta))]
    momenta = np.stack([pt * np.cos(phi), pt * np.sin(phi), pt * np.sinh(eta)])
    energies = np.hypot(pt * np.cosh(eta), mass)
    later = np.repeat(np.cumsum(counts), counts) - np.arange(len(pt)) - 1
    a = np.repeat(np.arange(len(pt)), later)
    b = a + 1 + np.arange(len(a)) - np.repeat(np.cumsum(later) - later, later)
    a, b = a[charge[a] != charge[b]], b[charge[a] != charge[b]]
    squares = (energies[a] + energies[b]) ** 2 - ((momenta[:, a] + momenta[:, b]) ** 2).sum(0)
    pairs = np.bincount(np.repeat(np.arange(len(events)), counts)[a], minlength=len(events))
    return pairs, np.sqrt(squares.clip(0))


def agrees_with_numpy(events: pa.Array, masses: pa.Array) -> bool:
    pairs, expected = masses_in_numpy(events)
    return np.array_equal(masses.value_lengths(), pairs) and np.allclose(
        masses.flatten(), expected, rtol=1e-5, atol=1e-4
    )


def batches(events: pa.Array, total: int, size: int) -> Iterator[pa.Array]:
    for start in range(0, total, size):
        yield events.take(np.arange(start, min(start + size, total)) % len(events))


def random_events(count: int) -> pa.Table:
    rng = np.random.default_rng(0)
    offsets = np.cumsum([0, *rng.poisson(2.4, count)])
    n = offsets[-1]
    values = {
        "Muon_pt": np.float32(3 + rng.exponential(20, n)),
        "Muon_eta": np.float32(rng.uniform(-2.4, 2.4, n)),
        "Muon_phi": np.float32(rng.uniform(-np.pi, np.pi, n)),
        "Muon_mass": np.full(n, 0.10566, np.float32),
        "Muon_charge": rng.choice(np.array([-1, 1], np.int32), n),
    }
    return pa.table({name: pa.ListArray.from_arrays(offsets, v) for name, v in values.items()})


def load(path: Path | None) -> pa.Array:
    return muons_of(
        pq.read_table(path, columns=[*COLUMNS.values()]) if path else random_events(1000)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--events", type=int, help="repeat the events until there are this many")
    parser.add_argument("--batch", type=int, default=1_000_000)
    args = parser.parse_args()
    events = load(args.file)
    total = (args.events or len(events)) if len(events) else 0

    pairs = 0
    with cn.to_device(CALIBRATION) as calibration:
        for batch in batches(events, total, args.batch):
            masses = pair_masses(batch, calibration)
            if not agrees_with_numpy(batch, masses):
                sys.exit("The masses differ from NumPy's.")
            pairs += len(masses.values)
    print(f"{total:,} events, {pairs:,} pairs, on {cn.backend()}")
    print("The masses agree with NumPy's.")


if __name__ == "__main__":
    main()
