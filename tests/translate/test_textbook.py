"""Textbook routines run unchanged, give CPython's answers, leak nothing and make no fault."""

import random

import pytest
import textbook
from python_kernels import agrees

dice = random.Random(0)


def numbers(count, high=50):
    return [dice.randrange(high) for _ in range(count)]


def text(count, letters="abéß"):
    return "".join(dice.choices(letters, k=count))


def graph(n):
    return [numbers(dice.randrange(4), n) for _ in range(n)]


def weighted(n):
    return [[(other, dice.random()) for other in row] for row in graph(n)]


def pairs(n):
    return list(zip(numbers(n), numbers(n, 9), strict=True))


def formula(depth):
    if depth == 0:
        return f"{dice.uniform(1, 9):.3f}"
    return f"( {formula(depth - 1)} {dice.choice('+-*/')} {formula(depth // 2)} ) - {depth} * 2"


ARGUMENTS = {
    "breadth_first": lambda n: (graph(n + 1), 0),
    "dijkstra": lambda n: (weighted(n + 1), 0),
    "merge_sort": lambda n: (numbers(3 * n),),
    "quicksorted": lambda n: (numbers(2 * n),),
    "completions": lambda n: ([text(dice.randrange(5)) for _ in range(4 * n)], text(n % 3)),
    "kruskal": lambda n: (weighted(n),),
    "edit_distance": lambda n: (text(n), text(7)),
    "common_subsequence": lambda n: (text(n), text(9)),
    "run_length": lambda n: (text(2 * n) + "z" * n,),
    "evaluate": lambda n: ("-" + formula(n % 4),),
    "postfix": lambda n: (formula(n % 4),),
    "sieve": lambda n: (n * n,),
    "knapsack": lambda n: (pairs(n), 70),
    "topological": lambda n: (graph(n),),
    "permutations": lambda n: (numbers(n % 5),),
    "queens": lambda n: (n % 7,),
    "find_all": lambda n: (text(5 * n, "aé"), text(3, "aé")),
    "anagrams": lambda n: ([text(3, "aAéÉ") for _ in range(n)],),
    "huffman": lambda n: (text(4 * n, "aaaabbcdé"),),
    "convex_hull": lambda n: (pairs(n + 1),),
    "islands": lambda n: ([text(n, "#.") for _ in range(6)],),
    "solve": lambda n: ([[dice.random() for _ in range(n % 6 + 1)] for _ in range(n % 6)],),
    "search_tree": lambda n: (numbers(n),),
    "reversed_links": lambda n: (numbers(n),),
    "merged_jobs": lambda n: (pairs(n),),
    "memoised": lambda n: (n,),
}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_routine_gives_pythons_answer(name):
    dice.seed(name)
    agrees(getattr(textbook, name), *map(ARGUMENTS[name], range(20)), checked=True)
