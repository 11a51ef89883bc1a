"""Functions with one line that grows too fast, which ends in `# bad`, and honest ones."""

import heapq
import json
import random
import re
from collections import Counter, deque

import numpy as np
import pandas as pd


def integers(n):
    return random.Random(n).choices(range(10 * n), k=n)


def words(n):
    return [f"word{each:09}" for each in integers(n)]


def floats(n):
    return np.random.default_rng(n).random(n)


def tidy(item, rounds=1):
    """Honest work for each item, behind which a bad line hides."""
    for _ in range(rounds):
        text = json.dumps({"item": item, "parts": [item] * 8})
    return re.sub(r"\s+", "", text)


def membership(items):
    refunded, kept = items[::8], []
    for item in items:
        row = tidy(item, 4)
        if item in refunded:  # bad
            continue
        kept.append(row)
    return kept


def popping(items):
    queue, size = list(items), 0
    while queue:
        item = queue.pop(0)  # bad
        size += len(tidy(item))
    return size


def inserting(items):
    rows = []
    for item in items:
        row = tidy(item)
        rows.insert(0, row)  # bad
    return rows


def appending(items):
    table = np.empty((0, 16))
    for item in items:
        row = np.full((1, 16), len(tidy(item, 12)))
        table = np.append(table, row, axis=0)  # bad
    return table


def concatenating(items):
    table, block = pd.DataFrame({"x": [0.0]}), np.ones(6000)
    for item in items:
        part = pd.DataFrame({"x": block * len(tidy(item, 400))})
        table = pd.concat([table, part], ignore_index=True)  # bad
    return table


def resorting(items):
    seen, medians = [], []
    for item in items:
        seen.append(item + len(tidy(item, 10)))
        seen.sort()  # bad
        medians.append(seen[len(seen) // 2])
    return medians


def broadcasting(x):
    labels = [tidy(value, 10) for value in x.tolist()]
    near = (np.abs(x[:, None] - x) < 0.01).sum(axis=1)  # bad
    return dict(zip(labels, near.tolist(), strict=True))


def counting(items):
    rows = [tidy(item, 20) for item in items]
    counts = [items.count(item) for item in items]  # bad
    return list(zip(rows, counts, strict=True))


def copying(items):
    known = {}
    for item in items:
        row = tidy(item, 10)
        known = {**known, item: row}  # bad
    return known


def pairing(items):
    rows = [tidy(item, 20) for item in items]
    close = sum(1 for a in items for b in items if a - b == 1)  # bad
    return rows, close


def sets(items):
    refunded = set(items[::8])
    return [tidy(item) for item in items if item not in refunded]


def queues(items):
    queue, total = deque(items), 0
    while queue:
        total += queue.popleft() % 7
    return total


def sorting(items):
    ordered = sorted(items)
    return [item.upper() for item in ordered]


def tallying(items):
    counts = Counter(items)
    lengths = {word: len(word) for word in counts}
    return counts.most_common(10), sum(lengths.values())


def heaps(items):
    heap = []
    for item in items:
        heapq.heappush(heap, item)
    return [heapq.heappop(heap) for _ in items]


def merge_sort(items):
    if len(items) < 2:
        return items
    left, right = merge_sort(items[::2]), merge_sort(items[1::2])
    return list(heapq.merge(left, right))


def arrays(x):
    scaled = (x - x.mean()) / x.std()
    order = np.argsort(scaled)
    return np.cumsum(np.tanh(scaled[order]))


def grouping(x):
    table = pd.DataFrame({"key": (x * len(x) / 10).astype(int), "x": x})
    means = table.groupby("key")["x"].mean()
    return table.merge(means.rename("mean"), left_on="key", right_index=True)


def joining(items):
    text = " ".join(items)
    return re.findall(r"\d+", text)


def indexing(items):
    places = {}
    for place, item in enumerate(items):
        places.setdefault(item, []).append(place)
    return sum(len(each) for each in places.values())


# Each with its setup and its largest size.
SLOW = {
    membership: (integers, 4000),
    popping: (integers, 12_000),
    inserting: (integers, 8000),
    appending: (integers, 800),
    concatenating: (integers, 60),
    resorting: (integers, 1500),
    broadcasting: (floats, 1200),
    counting: (integers, 1200),
    copying: (integers, 1500),
    pairing: (integers, 600),
}
HONEST = {
    sets: (integers, 20_000),
    queues: (integers, 300_000),
    sorting: (words, 200_000),
    tallying: (words, 200_000),
    heaps: (integers, 100_000),
    merge_sort: (integers, 10_000),
    arrays: (floats, 1_000_000),
    grouping: (floats, 1_000_000),
    joining: (words, 300_000),
    indexing: (integers, 100_000),
}
