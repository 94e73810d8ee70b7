"""The compiled loops behind initial responsibilities. Points are (features, rows)."""

import math

from markovia.core.jit import inlined, lean_kernel, summing_kernel
from markovia.core.types import Floats, Ints


@lean_kernel
def moving_average(points: Floats, offsets: Ints, radius: int, averages: Floats) -> None:
    for feature in range(len(points)):
        for sequence in range(len(offsets) - 1):
            first = stop = offsets[sequence]
            end, total = offsets[sequence + 1], 0.0
            for row in range(first, end):
                while stop < end and stop <= row + radius:
                    total, stop = total + points[feature, stop], stop + 1
                if first < row - radius:
                    total, first = total - points[feature, first], first + 1
                averages[feature, row] = total / (stop - first)


@summing_kernel
def k_means(
    points: Floats,
    sample: Floats,
    weights: Floats,
    uniforms: Floats,
    centres: Floats,
    work: Floats,
    members: Floats,
) -> None:
    """Put a 1 in `members` (clusters, rows) for the nearest of the centres of a weighted `sample`.

    Args:
        uniforms: (clusters, 1 + rounds) for the rows that are tried as each first centre.
        centres, work: room (clusters, features) and (3, rows).
    """
    (count, n_trials), size = uniforms.shape, len(weights)
    nearest, distances, labels = work[0], work[1], work[2]
    for row in range(size):
        nearest[row] = 1
    for cluster in range(count):
        centre, total, least, best = centres[cluster], 0.0, math.inf, 0
        for row in range(size):
            labels[row] = total = total + weights[row] * nearest[row]
        for trial in range(n_trials + 1):  # The last takes the best again.
            chosen = best if trial == n_trials else _search(labels, size, uniforms[cluster, trial])
            for feature in range(len(sample)):
                centre[feature] = sample[feature, chosen]
            _distances(sample, centre, distances)
            cost = 0.0
            for row in range(size if cluster else 0):
                distances[row] = distances[row] if distances[row] < nearest[row] else nearest[row]
                cost += weights[row] * distances[row]
            if cost < least:
                least, best = cost, chosen
        for row in range(size):
            nearest[row] = distances[row]
    for round_ in range(n_trials):
        rows = points if round_ == n_trials - 1 else sample
        for cluster in range(count):
            _distances(rows, centres[cluster], distances)
            for row in range(rows.shape[1]):
                is_nearer = (cluster == 0) | (distances[row] < nearest[row])
                labels[row] = cluster if is_nearer else labels[row]
                nearest[row] = distances[row] if is_nearer else nearest[row]
        for cluster in range(count if round_ < n_trials - 1 else 0):
            mass = 0.0
            for row in range(size):
                distances[row] = weights[row] * (labels[row] == cluster)
                mass += distances[row]
            for feature in range(len(sample) if mass > 0 else 0):
                total, values = 0.0, sample[feature]
                for row in range(size):
                    total += distances[row] * values[row]
                centres[cluster, feature] = total / mass
    for row in range(points.shape[1]):
        members[int(labels[row]), row] = 1


@inlined
def _distances(points: Floats, centre: Floats, squared: Floats) -> None:
    for row in range(points.shape[1]):
        squared[row] = 0
    for feature in range(len(points)):
        values, middle = points[feature], centre[feature]
        for row in range(len(values)):
            squared[row] += (values[row] - middle) * (values[row] - middle)


@inlined
def _search(cumulative: Floats, size: int, fraction: float) -> int:
    """The first row at which the cumulative weights pass this fraction of their total."""
    low, high, mark = 0, size - 1, fraction * cumulative[size - 1]
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if cumulative[middle] > mark else (middle + 1, high)
    return low
