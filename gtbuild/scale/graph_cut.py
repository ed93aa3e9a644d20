"""Two-label graph cuts. The only module that touches pyGCO, whose solver is licensed for research only."""

import ctypes

import numpy as np
from numba import njit

# The solver works in 32-bit integers, and ends the process on a term over 10 million.
_LARGEST_TERM = 1_000_000


def minimum_cut(costs: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the (N,) booleans x that minimise sum(costs[x]) + sum(weights of edges whose ends differ).

    `edges` is (E, 2), and `weights` is (E,) and not negative. Ties go to False.
    """
    costs, weights = np.array(costs, np.float32), np.ascontiguousarray(weights, np.float32)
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


@njit(cache=True)
def _settle_clear_nodes(
    costs: np.ndarray, edges: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A node whose cost outweighs all its edges has its label in every optimum; most nodes are such.

    Moves their edges into `costs`, and returns the other nodes and the renumbered graph among them.
    """
    slack = np.empty(len(costs), np.float32)
    for node in range(len(costs)):
        slack[node] = -abs(costs[node])
    for e in range(len(edges)):
        slack[edges[e, 0]] += weights[e]
        slack[edges[e, 1]] += weights[e]
    still_open, number = np.empty(len(costs), np.int32), np.empty(len(costs), np.int32)
    nodes = 0
    for node in range(len(costs)):
        number[node], still_open[nodes] = nodes, node
        nodes += slack[node] > 0
    kept_edges, kept_weights = np.empty((len(edges), 2), np.int32), np.empty(len(edges), np.float32)
    kept = 0
    for e in range(len(edges)):
        a, b = min(edges[e, 0], edges[e, 1]), max(edges[e, 0], edges[e, 1])
        if slack[a] > 0 and slack[b] > 0:
            kept_edges[kept, 0], kept_edges[kept, 1], kept_weights[kept] = number[a], number[b], weights[e]
            kept += a != b and weights[e] > 0
        elif slack[a] > 0 or slack[b] > 0:
            free, settled = (a, b) if slack[a] > 0 else (b, a)
            costs[free] += -weights[e] if costs[settled] < 0 else weights[e]
    return still_open[:nodes], kept_edges[:kept], kept_weights[:kept]


def _solve(costs: np.ndarray, edges: np.ndarray, weights: np.ndarray) -> np.ndarray:
    import gco

    # Repeated edges can give a node more neighbours than there are nodes, which corrupts the solver's heap.
    pairs, which = np.unique(edges[:, 0].astype(np.int64) * len(costs) + edges[:, 1], return_inverse=True)
    weights = np.bincount(which, weights)
    unit = _LARGEST_TERM / max(float(np.abs(costs).max()), float(weights.max()))
    solver = gco.GCO()
    solver.create_general_graph(len(costs), 2)
    try:
        solver.set_data_cost(np.maximum(costs[:, None] * np.array([-unit, unit]), 0))
        solver.set_all_neighbors(pairs // len(costs), pairs % len(costs), weights * unit)
        solver.set_smooth_cost(1 - np.eye(2))
        # Every node starts at 0, so with two labels this one move is the exact minimum cut.
        solver.expansion_on_alpha(1)
        return solver.get_labels() == 1
    except ctypes.ArgumentError as error:
        # ctypes wraps a Ctrl-C that lands while it converts the arguments of a call.
        if "KeyboardInterrupt" in str(error):
            raise KeyboardInterrupt from None
        raise
    finally:
        solver.destroy_graph()
