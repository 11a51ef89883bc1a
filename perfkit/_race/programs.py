"""The rows for whole programs on data: k-means, PageRank and logistic regression."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from scipy.cluster.vq import kmeans2
from scipy.special import expit

from perfkit import _ops as pk
from perfkit._backends import Peers
from perfkit._race.case import Case, RowCalls, label_of, touching
from perfkit._studies.samples import power_law

_STEPS, _CLUSTERS, _DAMPING, _RATE = 10, 16, 0.85, 0.5


def _cluster(x: Any, centres: Any) -> Any:
    scores, ones = np.empty((len(x), len(centres))), np.ones((len(x), 1))
    for _ in range(_STEPS):
        lengths = pk.evaluate("sum(c*c, axis=1)", c=centres)
        nearest = pk.argmin(pk.addmm(lengths, x, centres.T, alpha=-2, out=scores), axis=1)
        centres = pk.divide(*(pk.sum_by(each, nearest, len(centres)) for each in (x, ones)))
    return centres


def _cluster_in_numpy(x: Any, centres: Any) -> Any:
    """A sparse matrix of memberships sums the clusters much faster than `np.add.at`."""
    (n, _), k = x.shape, len(centres)
    scores, ones, starts = np.empty((n, k)), np.ones(n), np.arange(n + 1)
    for _ in range(_STEPS):
        x.dot(-2 * centres.T, scores)
        scores += np.einsum("ij,ij->i", centres, centres)
        nearest = scores.argmin(axis=1)
        members = scipy.sparse.csc_array((ones, nearest, starts), shape=(k, n))
        centres = (members @ x) / np.bincount(nearest, minlength=k)[:, None]
    return centres


def _k_means(n: int, features: int, rng: np.random.Generator) -> RowCalls:
    x = rng.standard_normal((n, features))
    start = x[:_CLUSTERS].copy()
    peers: Peers = {
        "numpy": partial(_cluster_in_numpy, x, start),
        "scipy": lambda: kmeans2(x, start.copy(), _STEPS, minit="matrix", check_finite=False)[0],
    }
    least = touching([x] * _STEPS, _STEPS * 2 * x.size * _CLUSTERS)
    return RowCalls(partial(_cluster, x, start), peers, {}, least)


def _page_rank(n: int, _: np.random.Generator) -> RowCalls:
    links = abs(power_law(n))
    links = scipy.sparse.csr_array(links / np.maximum(links.sum(axis=0), 1e-9))
    jump = (1 - _DAMPING) / n

    def ours() -> Any:
        rank, last = np.full(n, 1 / n), np.empty(n)
        for _ in range(_STEPS):
            rank, last = pk.addmm(jump, links, rank, alpha=_DAMPING, out=last), rank
            if pk.evaluate("sum(abs(rank - last))", rank=rank, last=last) < 1e-12:
                break
        return rank

    def in_scipy() -> Any:
        rank = np.full(n, 1 / n)
        for _ in range(_STEPS):
            rank, last = links @ rank, rank
            rank *= _DAMPING
            rank += jump
            if np.abs(np.subtract(rank, last, last), last).sum() < 1e-12:
                break
        return rank

    least = touching([links.indptr, links.indices, links.data] * _STEPS, _STEPS * 2 * links.nnz)
    return RowCalls(ours, {"scipy": in_scipy}, {}, least)


def _logistic_regression(n: int, features: int, rng: np.random.Generator) -> RowCalls:
    x = rng.standard_normal((n, features))
    y, z = (x @ rng.standard_normal(features) > 0).astype(float), np.empty(n)

    def ours() -> Any:
        w = np.zeros(features)
        for _ in range(_STEPS):
            pk.evaluate("sigmoid(z) - y", z=pk.matmul(x, w, out=z), y=y, out=z)
            pk.addmm(w, z, x, alpha=-_RATE / n, out=w)
        return w

    def with_sigmoid(sigmoid: Any) -> Any:
        w = np.zeros(features)
        for _ in range(_STEPS):
            w -= _RATE / n * np.subtract(sigmoid(x.dot(w, z), z), y, z).dot(x)
        return w

    def by_exp(z: Any, out: Any) -> Any:
        return np.reciprocal(np.add(np.exp(np.negative(z, out), out), 1, out), out)

    peers: Peers = {"numpy": partial(with_sigmoid, by_exp), "scipy": partial(with_sigmoid, expit)}
    return RowCalls(ours, peers, {}, touching([x] * 2 * _STEPS, _STEPS * 4 * x.size))


def cases() -> Iterator[Case]:
    for name, build in (("k-means", _k_means), ("logistic regression", _logistic_regression)):
        for shape in ((1000, 8), (30_000, 16), (500_000, 32)):
            yield Case("programs", label_of(name, shape, "float64"), partial(build, *shape))
    for n in (1000, 30_000, 1_000_000):
        yield Case("programs", label_of("PageRank", (n,), "float64"), partial(_page_rank, n))
