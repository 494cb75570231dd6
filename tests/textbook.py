"""Routines as anyone would write them for CPython. test_textbook.py runs each in a kernel."""

from __future__ import annotations

import heapq
import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field


def breadth_first(graph: list[list[int]], source: int) -> list[int]:
    distance = [-1] * len(graph)
    distance[source] = 0
    queue = deque([source])
    while queue:
        node = queue.popleft()
        for other in graph[node]:
            if distance[other] < 0:
                distance[other] = distance[node] + 1
                queue.append(other)
    return distance


def push(heap, item):
    heap.append(item)
    at = len(heap) - 1
    while at > 0 and heap[at] < heap[(at - 1) // 2]:
        parent = (at - 1) // 2
        heap[at], heap[parent] = heap[parent], heap[at]
        at = parent


def pop_least(heap):
    least, last = heap[0], heap.pop()
    if heap:
        heap[0] = last
        at = 0
        while True:
            smallest = at
            for child in (2 * at + 1, 2 * at + 2):
                if child < len(heap) and heap[child] < heap[smallest]:
                    smallest = child
            if smallest == at:
                break
            heap[at], heap[smallest] = heap[smallest], heap[at]
            at = smallest
    return least


def dijkstra(graph: list[list[tuple[int, float]]], source: int) -> list[float]:
    distance = [math.inf] * len(graph)
    distance[source] = 0
    heap = []
    push(heap, (0, source))
    while heap:
        so_far, node = pop_least(heap)
        if so_far > distance[node]:
            continue
        for other, weight in graph[node]:
            if so_far + weight < distance[other]:
                distance[other] = so_far + weight
                push(heap, (distance[other], other))
    return distance


def merge_sort(items: list[int]) -> list[int]:
    if len(items) <= 1:
        return items
    middle = len(items) // 2
    left, right = merge_sort(items[:middle]), merge_sort(items[middle:])
    merged = []
    i = j = 0
    while i < len(left) and j < len(right):
        if left[i] <= right[j]:
            merged.append(left[i])
            i += 1
        else:
            merged.append(right[j])
            j += 1
    return merged + left[i:] + right[j:]


def quicksort(items: list[int], low: int, high: int) -> None:
    if low < high:
        pivot, at = items[high], low
        for j in range(low, high):
            if items[j] < pivot:
                items[at], items[j] = items[j], items[at]
                at += 1
        items[at], items[high] = items[high], items[at]
        quicksort(items, low, at - 1)
        quicksort(items, at + 1, high)


def quicksorted(items: list[int]) -> list[int]:
    result = list(items)
    quicksort(result, 0, len(result) - 1)
    return result


@dataclass
class Trie:
    children: dict[str, Trie] = field(default_factory=dict)
    is_word: bool = False

    def add(self, word: str) -> None:
        node = self
        for letter in word:
            if letter not in node.children:
                node.children[letter] = Trie()
            node = node.children[letter]
        node.is_word = True

    def find(self, prefix: str) -> Trie | None:
        node = self
        for letter in prefix:
            node = node.children.get(letter)
            if node is None:
                return None
        return node

    def words(self, prefix: str) -> list[str]:
        found = [prefix] if self.is_word else []
        for letter, child in self.children.items():
            found.extend(child.words(prefix + letter))
        return found


def completions(words: list[str], prefix: str) -> list[str]:
    trie = Trie()
    for word in words:
        trie.add(word)
    node = trie.find(prefix)
    return sorted(node.words(prefix)) if node else []


@dataclass
class UnionFind:
    parent: list[int]
    size: list[int]

    def find(self, x: int) -> int:
        while self.parent[x] != x:
            self.parent[x] = self.parent[self.parent[x]]
            x = self.parent[x]
        return x

    def union(self, a: int, b: int) -> bool:
        a, b = self.find(a), self.find(b)
        if a == b:
            return False
        if self.size[a] < self.size[b]:
            a, b = b, a
        self.parent[b] = a
        self.size[a] += self.size[b]
        return True


def kruskal(graph: list[list[tuple[int, float]]]) -> list[tuple[int, int]]:
    edges = [(a, b, weight) for a, row in enumerate(graph) for b, weight in row]
    edges.sort(key=lambda edge: edge[2])
    sets = UnionFind(list(range(len(graph))), [1] * len(graph))
    return [(a, b) for a, b, _ in edges if sets.union(a, b)]


def edit_distance(a: str, b: str) -> int:
    previous = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        current = [i]
        for j, y in enumerate(b, 1):
            current.append(min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + (x != y)))
        previous = current
    return previous[-1]


def common_subsequence(a: str, b: str) -> str:
    table = [[0] * (len(b) + 1) for _ in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            if a[i - 1] == b[j - 1]:
                table[i][j] = table[i - 1][j - 1] + 1
            else:
                table[i][j] = max(table[i - 1][j], table[i][j - 1])
    letters, i, j = [], len(a), len(b)
    while i and j:
        if a[i - 1] == b[j - 1]:
            letters.append(a[i - 1])
            i, j = i - 1, j - 1
        elif table[i - 1][j] >= table[i][j - 1]:
            i -= 1
        else:
            j -= 1
    return "".join(reversed(letters))


def run_length(text: str) -> tuple[str, str]:
    coded, i = "", 0
    while i < len(text):
        j = i
        while j < len(text) and text[j] == text[i]:
            j += 1
        coded += f"{j - i}{text[i]}"
        i = j
    decoded, digits = "", ""
    for letter in coded:
        if letter.isdigit():
            digits += letter
        else:
            decoded += letter * int(digits)
            digits = ""
    return coded, decoded


@dataclass
class Parser:
    tokens: list[str]
    at: int = 0

    def peek(self) -> str | None:
        return self.tokens[self.at] if self.at < len(self.tokens) else None

    def take(self) -> str:
        self.at += 1
        return self.tokens[self.at - 1]

    def factor(self) -> float:
        token = self.take()
        if token == "(":
            value = self.sum()
            assert self.take() == ")", "expected )"
            return value
        return -self.factor() if token == "-" else float(token)

    def product(self) -> float:
        value = self.factor()
        while self.peek() in ("*", "/"):
            value = value * self.factor() if self.take() == "*" else value / self.factor()
        return value

    def sum(self) -> float:
        value = self.product()
        while self.peek() in ("+", "-"):
            if self.take() == "+":
                value += self.product()
            else:
                value -= self.product()
        return value


def evaluate(text: str) -> float:
    for symbol in "+-*/()":
        text = text.replace(symbol, f" {symbol} ")
    return Parser(text.split()).sum()


PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}


def postfix(text: str) -> str:
    output, stack = [], []
    for token in text.split():
        if token in PRECEDENCE:
            while stack and stack[-1] != "(" and PRECEDENCE[stack[-1]] >= PRECEDENCE[token]:
                output.append(stack.pop())
            stack.append(token)
        elif token == "(":
            stack.append(token)
        elif token == ")":
            while (top := stack.pop()) != "(":
                output.append(top)
        else:
            output.append(token)
    return " ".join(output + stack[::-1])


def sieve(n: int) -> list[int]:
    is_prime = [True] * (n + 1)
    for i in range(2, math.isqrt(n) + 1):
        if is_prime[i]:
            for j in range(i * i, n + 1, i):
                is_prime[j] = False
    return [i for i in range(2, n + 1) if is_prime[i]]


def knapsack(items: list[tuple[int, int]], room: int) -> int:
    best = [0] * (room + 1)
    for weight, value in items:
        for left in range(room, weight - 1, -1):
            best[left] = max(best[left], best[left - weight] + value)
    return best[room]


def topological(graph: list[list[int]]) -> list[int]:
    seen, order = set(), []

    def visit(node):
        seen.add(node)
        for other in graph[node]:
            if other not in seen:
                visit(other)
        order.append(node)

    for node in range(len(graph)):
        if node not in seen:
            visit(node)
    return order[::-1]


def permutations(items: list[int]) -> list[list[int]]:
    if not items:
        return [[]]
    return [
        [item, *rest]
        for i, item in enumerate(items)
        for rest in permutations(items[:i] + items[i + 1 :])
    ]


def queens(n: int) -> list[list[int]]:
    found, columns = [], []

    def place(row):
        if row == n:
            found.append(columns[:])
            return
        for column in range(n):
            if all(c != column and abs(c - column) != row - r for r, c in enumerate(columns)):
                columns.append(column)
                place(row + 1)
                columns.pop()

    place(0)
    return found


def find_all(text: str, pattern: str) -> list[int]:
    """Knuth, Morris and Pratt."""
    border, k = [0] * len(pattern), 0
    for i in range(1, len(pattern)):
        while k and pattern[i] != pattern[k]:
            k = border[k - 1]
        k += pattern[i] == pattern[k]
        border[i] = k
    found, k = [], 0
    for i, letter in enumerate(text):
        while k and letter != pattern[k]:
            k = border[k - 1]
        k += letter == pattern[k]
        if k == len(pattern):
            found.append(i - k + 1)
            k = border[k - 1]
    return found


def anagrams(words: list[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for word in words:
        groups["".join(sorted(word.lower()))].append(word)
    return dict(groups)


def huffman(text: str) -> dict[str, str]:
    counts = Counter(text)
    heap = [(count, letter) for letter, count in counts.items()]
    heapq.heapify(heap)
    codes = dict.fromkeys(counts, "")
    while len(heap) > 1:
        low, high = heapq.heappop(heap), heapq.heappop(heap)
        for bit, (_, letters) in enumerate((low, high)):
            for letter in letters:
                codes[letter] = str(bit) + codes[letter]
        heapq.heappush(heap, (low[0] + high[0], low[1] + high[1]))
    return codes


def cross(o, a, b):
    return (a[0] - o[0]) * (b[1] - o[1]) - (a[1] - o[1]) * (b[0] - o[0])


def convex_hull(points: list[tuple[int, int]]) -> list[tuple[int, int]]:
    points = sorted(set(points))
    hull = []
    for side in (points, points[::-1]):
        start = len(hull)
        for point in side:
            while len(hull) - start >= 2 and cross(hull[-2], hull[-1], point) <= 0:
                hull.pop()
            hull.append(point)
        hull.pop()
    return hull


STEPS = [(0, 1), (1, 0), (0, -1), (-1, 0)]


def islands(rows: list[str]) -> list[int]:
    grid = [[cell == "#" for cell in row] for row in rows]
    sizes = []
    for y, row in enumerate(grid):
        for x in range(len(row)):
            stack, size = [(y, x)], 0
            while stack:
                i, j = stack.pop()
                if 0 <= i < len(grid) and 0 <= j < len(grid[i]) and grid[i][j]:
                    grid[i][j] = False
                    size += 1
                    stack.extend((i + di, j + dj) for di, dj in STEPS)
            if size:
                sizes.append(size)
    return sizes


def solve(matrix: list[list[float]]) -> list[float]:
    """Gaussian elimination, of rows that end with their right-hand side."""
    rows, n = [row[:] for row in matrix], len(matrix)
    for k in range(n):
        pivot = max(range(k, n), key=lambda i: abs(rows[i][k]))
        rows[k], rows[pivot] = rows[pivot], rows[k]
        for i in range(n):
            if i != k:
                factor = rows[i][k] / rows[k][k]
                rows[i] = [a - factor * b for a, b in zip(rows[i], rows[k], strict=True)]
    return [row[-1] / row[i] for i, row in enumerate(rows)]


@dataclass
class Tree:
    key: int
    left: Tree | None = None
    right: Tree | None = None


def insert(node: Tree | None, key: int) -> Tree:
    if node is None:
        return Tree(key)
    if key < node.key:
        node.left = insert(node.left, key)
    elif key > node.key:
        node.right = insert(node.right, key)
    return node


def search_tree(keys: list[int]) -> Tree | None:
    root = None
    for key in keys:
        root = insert(root, key)
    return root


@dataclass
class Link:
    value: int
    next: Link | None = None


def reversed_links(values: list[int]) -> Link | None:
    head = None
    for value in values:
        head = Link(value, head)
    previous = None
    while head is not None:
        head.next, previous, head = previous, head, head.next
    return previous


@dataclass
class Job:
    start: int
    end: int


def merged_jobs(spans: list[tuple[int, int]]) -> list[Job]:
    merged = []
    for start, length in sorted(spans):
        if merged and start <= merged[-1].end:
            merged[-1].end = max(merged[-1].end, start + length)
        else:
            merged.append(Job(start, start + length))
    return merged


def fibonacci(n: int, memo: dict[int, int]) -> int:
    if n not in memo:
        memo[n] = n if n < 2 else fibonacci(n - 1, memo) + fibonacci(n - 2, memo)
    return memo[n]


def memoised(n: int) -> int:
    return fibonacci(n, {})
