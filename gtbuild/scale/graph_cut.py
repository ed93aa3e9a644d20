"""Two-label graph cuts. The only module that touches pyGCO, whose solver is licensed for research only."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba import njit

# The solver works in 32-bit integers, and ends the process on a term over 10 million.
_LARGEST_TERM = 1_000_000


def minimum_cut(costs: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (N,) booleans x that minimise sum(costs[x]) + sum(weights of edges whose ends differ).

    `edges` is (E, 2), and `weights` is (E,) and not negative. Ties go to False.
    """
    costs = np.array(costs, np.float32)
    weights = np.ascontiguousarray(weights, np.float32)
    edges = np.ascontiguousarray(edges, np.int32).reshape(-1, 2)
    if len(edges) != len(weights) or (len(edges) and not 0 <= edges.min() <= edges.max() < len(costs)):
        raise ValueError("each edge needs one weight and two of the nodes")
    if not (np.isfinite(costs).all() and np.isfinite(weights).all() and (weights >= 0).all()):
        raise ValueError("costs must be finite, and weights finite and not negative")
    still_open, edges, weights = _settle_clear_nodes(costs, edges, weights)
    labels = costs < 0
    if len(edges):
        labels[still_open] = _solve(costs[still_open], edges, weights)
    return labels


def _settle_clear_nodes(
    costs: np.ndarray, edges: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A node whose cost outweighs all its edges has the same label in every optimum. Most nodes are such.

    Move their edges into `costs`. Return the other nodes, and the renumbered edges and weights among them.
    """
    slack = -np.abs(costs)
    kept_edges = np.empty_like(edges)
    kept_weights = np.empty_like(weights)
    kept = _fold_edges(costs, edges, weights, slack, kept_edges, kept_weights)
    still_open = np.flatnonzero(slack > 0)
    new_numbers = np.empty(len(costs), np.int64)
    new_numbers[still_open] = np.arange(len(still_open))
    return still_open, new_numbers[kept_edges[:kept]], kept_weights[:kept]


@njit(cache=True)
def _fold_edges(
    costs: np.ndarray,
    edges: np.ndarray,
    weights: np.ndarray,
    slack: np.ndarray,
    kept_edges: np.ndarray,
    kept_weights: np.ndarray,
) -> int:
    """Add each node's edge weights to its `slack`: it is open if that ends above 0. Count the kept edges."""
    for edge in range(len(edges)):
        slack[edges[edge, 0]] += weights[edge]
        slack[edges[edge, 1]] += weights[edge]
    kept = 0
    for edge in range(len(edges)):
        low = min(edges[edge, 0], edges[edge, 1])
        high = max(edges[edge, 0], edges[edge, 1])
        weight = weights[edge]
        if slack[low] > 0 and slack[high] > 0:
            kept_edges[kept, 0] = low
            kept_edges[kept, 1] = high
            kept_weights[kept] = weight
            kept += low != high and weight > 0
        elif slack[low] > 0:
            costs[low] += -weight if costs[high] < 0 else weight
        elif slack[high] > 0:
            costs[high] += -weight if costs[low] < 0 else weight
    return kept


@cache
def _solver_class() -> Any:
    """Import pyGCO, and take back the names that it adds to numpy. It reads them only while it loads."""
    missing = {"int", "float", "bool"} - set(vars(np))
    try:
        from gco.pygco import GCO
    finally:
        for name in missing:
            vars(np).pop(name, None)
    return GCO


def _solve(costs: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    nodes = len(costs)
    # Repeated edges can give a node more neighbours than there are nodes, which corrupts the solver's heap.
    pairs, pair_of_edge = np.unique(edges[:, 0] * nodes + edges[:, 1], return_inverse=True)
    weights = np.bincount(pair_of_edge, weights)
    unit = _LARGEST_TERM / max(float(np.abs(costs).max()), float(weights.max()))
    solver = _solver_class()()
    try:
        solver.create_general_graph(nodes, 2)
        try:
            solver.set_data_cost(np.maximum(costs[:, None] * np.array([-unit, unit]), 0))
            solver.set_all_neighbors(pairs // nodes, pairs % nodes, weights * unit)
            solver.set_smooth_cost(1 - np.eye(2))
            # Every node starts at 0, so with two labels this one move is the exact minimum cut.
            solver.expansion_on_alpha(1)
            return solver.get_labels() == 1
        finally:
            solver.destroy_graph()
    except ctypes.ArgumentError as error:
        # ctypes wraps a Ctrl-C that lands while it converts the arguments of a call.
        if "KeyboardInterrupt" in str(error):
            raise KeyboardInterrupt from None
        raise
