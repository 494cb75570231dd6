"""Simulate traders who are born and die, and who each carry a dict of goods.

    python examples/market.py [--traders 2000] [--days 30]

Each day a trader may harvest, and then eats. One who starves or grows old dies, and one who has
plenty gives half of each good to a child. The population stays on the device throughout. The same
function, run as plain Python, checks every trader and the ledger.
"""

import argparse
import sys
from dataclasses import dataclass, field

import cunest as cn

GOODS = ("wheat", "fish", "olives", "dates", "honey", "lentils")
LIFESPAN, PLENTY = 20, 12


@dataclass
class Trader:
    seed: int
    goods: dict[str, cn.i32]
    age: cn.i32 = 0
    dead: bool = False

    def eat(self) -> str | None:
        """Takes one of what there is most of."""
        if not self.goods:
            return None
        good = max(self.goods, key=lambda name: (self.goods[name], name))
        self.goods[good] -= 1
        if not self.goods[good]:
            del self.goods[good]
        return good

    def child(self, seed: int) -> "Trader":
        gift = {good: count // 2 for good, count in self.goods.items() if count > 1}
        for good, count in gift.items():
            self.goods[good] -= count
        return Trader(seed, gift)


@dataclass
class World:
    traders: list[Trader]
    born: cn.Bag[Trader] = field(default_factory=list)
    ledger: dict[str, int] = field(default_factory=dict)


@cn.kernel
def live(world: World, day: int) -> None:
    trader = world.traders[cn.index()]
    luck = cn.Random(trader.seed, day)
    if luck.random() < 0.6:
        harvest = GOODS[luck.randrange(len(GOODS))]
        trader.goods[harvest] = trader.goods.get(harvest, 0) + luck.randrange(1, 6)
    trader.age += 1
    meal = trader.eat()
    if meal is None or trader.age > LIFESPAN:
        trader.dead = True
        cn.atomic_add(world.ledger, "starved" if meal is None else "died of age", 1)
        return
    cn.atomic_add(world.ledger, f"ate {meal}", 1)
    if sum(trader.goods.values()) >= PLENTY:
        world.born.append(trader.child(luck.randrange(2**62)))
        cn.atomic_add(world.ledger, "born", 1)


def first_world(count: int) -> World:
    return World([Trader(seed, {GOODS[seed % len(GOODS)]: 3}) for seed in range(count)])


def simulate(world: World, days: int) -> World:
    with cn.to_device(world) as nest:
        traders, born = nest.root.traders, nest.root.born
        for day in range(days):  # nothing in this loop waits for the device
            live.forall(traders)(nest, day)
            traders.remove_if("dead")
            traders.absorb(born)
        return nest.to_host()


def simulate_in_python(world: World, days: int) -> World:
    for day in range(days):
        live.python(world.traders)(world, day)
        world.traders = [each for each in world.traders if not each.dead] + world.born
        world.born = []
    return world


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--traders", type=int, default=2000)
    parser.add_argument("--days", type=int, default=30)
    args = parser.parse_args()

    world = simulate(first_world(args.traders), args.days)
    print(f"{len(world.traders):,} traders after {args.days} days, on {cn.backend()}")
    for event, count in sorted(world.ledger.items()):
        print(f"  {event:<14}{count:>10,}")

    expected = simulate_in_python(first_world(args.traders), args.days)
    for each in (world, expected):
        each.traders.sort(key=lambda trader: trader.seed)  # births have no order
    if world != expected:
        sys.exit("The world differs from plain Python's.")
    print("The world equals plain Python's.")


if __name__ == "__main__":
    main()
