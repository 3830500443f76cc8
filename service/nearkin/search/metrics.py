"""The ten metrics. `distance` is the one definition of each, and decides every close call."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from nearkin.arrays import AnyMatrix, Floats, Matrix, Matrix32, widened
from nearkin.errors import InvalidInput, InvalidRow
from nearkin.kernels.jit import inline, kernel, reordered, subroutine
from nearkin.kernels.lanes import LANES64, load, multiply_add, splat, summed
from nearkin.kernels.rows import read_row, readable
from nearkin.lazy import lazy
from nearkin.runtime.linalg import eigh, gram, product
from nearkin.runtime.memory import reserve, scratch
from nearkin.runtime.tasks import checkpoint
from nearkin.runtime.threads import map_chunks

MetricName = Literal[
    "euclidean",
    "manhattan",
    "chebyshev",
    "minkowski",
    "mahalanobis",
    "cosine",
    "correlation",
    "hamming",
    "jaccard",
    "haversine",
]
# Each metric's code in kernels is its position among the names.
EUCLIDEAN, MANHATTAN, CHEBYSHEV, MINKOWSKI, MAHALANOBIS = range(5)
COSINE, CORRELATION, HAMMING, JACCARD, HAVERSINE = range(5, 10)

EARTH_RADIUS = 6_371_008.8  # metres
# Squares of values within these magnitudes, and sums of them, stay within float64.
LARGEST, SMALLEST = 1e145, 1e-145


class Formula(NamedTuple):
    """Describes a metric in the plain values that a kernel can take."""

    code: int
    p: float
    whitening: Matrix  # Mahalanobis is Euclidean after multiplying by this


@dataclass(frozen=True)
class Metric:
    """Defines the distance between two rows, with whatever it learnt from the training rows."""

    name: MetricName = "euclidean"
    p: float = 2.0
    whitening: Matrix | None = None

    @classmethod
    def learn(cls, name: MetricName, rows: AnyMatrix, p: float | None = None) -> "Metric":
        """Checks the training rows, and builds the named metric for them."""
        if p is not None and name != "minkowski":
            raise InvalidInput(f"`p` belongs to the minkowski metric, but `metric` is {name}.")
        cls(name).check(rows)
        if name not in ("hamming", "jaccard"):
            _check_resolution(rows)
        return cls(name, p or 2.0, _whitening(rows) if name == "mahalanobis" else None)

    @lazy
    def formula(self) -> Formula:
        """Converts the metric for kernels; a `p` of 1 or 2 becomes Manhattan or Euclidean."""
        code = get_args(MetricName).index(self.name)
        if code == MINKOWSKI:
            code = {1.0: MANHATTAN, 2.0: EUCLIDEAN}.get(self.p, MINKOWSKI)
        whitening = np.empty((0, 0)) if self.whitening is None else self.whitening
        return Formula(code, float(self.p), whitening)

    def check(self, rows: AnyMatrix) -> None:
        """Refuses rows to which this metric gives no distance."""
        if self.name == "haversine" and rows.shape[1] != 2:
            raise InvalidInput(
                f"haversine needs two columns, latitude and longitude, not {rows.shape[1]}. "
                "Name them in `features`."
            )

        def check_chunk(start: int, stop: int) -> None:
            row, reason = _first_unusable(self.formula.code, *readable(rows[start:stop]))
            if row >= 0:
                raise InvalidRow(start + row, _REASONS[reason])

        # No float32 is too large, so most metrics need not look.
        if rows.dtype == np.float64 or self.name in ("cosine", "correlation", "haversine"):
            map_chunks(check_chunk, len(rows), 1 + 2**19 // rows.shape[1])

    def cost(self, width: int) -> int:
        """Estimates the multiplications in one distance between rows of this width."""
        return max(width if self.whitening is None else self.whitening.size, 1)

    def between(self, rows: Matrix, others: Matrix) -> Matrix:
        """Computes the matrix of distances from each of `rows` to each of `others`."""
        table = np.empty((len(rows), len(others)))
        pairs = 1 + 2**20 // self.cost(rows.shape[1])

        def tabulate(start: int, stop: int) -> None:
            # Only a single row's part of the table is contiguous.
            step = max(len(others), 1) if stop - start > 1 else pairs
            for first in range(0, len(others), step):
                checkpoint()
                part = slice(first, first + step)
                cells = table[start:stop, part]
                _tabulate(self.formula, rows[start:stop], others[part], cells, 0, stop - start)

        map_chunks(tabulate, len(rows), 1 + pairs // max(len(others), 1))
        return table


@inline
def distance(formula: Formula, a: Floats, b: Floats) -> float:
    """Measures two rows in float64, in column order. It is symmetric, and 0 for identical rows."""
    if formula.code == EUCLIDEAN:
        return math.sqrt(squared_distance(a, b))
    return _other_distance(formula, a, b)


@inline
def distance_up_to(formula: Formula, a: Floats, b: Floats, limit: float) -> float:
    """Returns `distance`, or infinity if a quicker sum shows that it is over `limit`."""
    if len(a) >= 32 and _surely_beyond(formula.code, a, b, limit):
        return math.inf
    return distance(formula, a, b)


@inline
def squared_distance(a: Floats, b: Floats) -> float:
    """Computes the squared Euclidean distance, summing in column order."""
    total = 0.0
    for column in range(len(a)):
        diff = a[column] - b[column]
        total += diff * diff
    return total


# At vector speed, in any order of summing: for totals, never for settling which row is nearer.
quick_squared_distance = reordered(squared_distance)


@inline
def lanewise_squared_distance(a: Floats, b: Floats) -> float:
    """Computes the squared Euclidean distance in vectors, in the same order on any processor."""
    vectorised, total = len(a) - len(a) % LANES64, 0.0
    if vectorised:
        sums = splat(0.0)
        for column in range(0, vectorised, LANES64):
            diffs = load(a, column) - load(b, column)
            sums = multiply_add(diffs, diffs, sums)
        total = summed(sums)
    for column in range(np.uint64(vectorised), np.uint64(len(a))):
        total += (a[column] - b[column]) * (a[column] - b[column])
    return total


@subroutine
def _surely_beyond(code: int, a: Floats, b: Floats, limit: float) -> bool:
    rounding = len(a) * 1e-15
    if code == EUCLIDEAN:
        return math.sqrt(quick_squared_distance(a, b)) > limit * (1 + rounding)
    return code == COSINE and _quick_cosine(a, b, 0.0, 0.0) > limit + rounding


@subroutine
def _other_distance(formula: Formula, a: Floats, b: Floats) -> float:
    code, width = formula.code, len(a)
    total = 0.0
    if code == MANHATTAN:
        for column in range(width):
            total += abs(a[column] - b[column])
        return total
    if code == CHEBYSHEV:
        return _largest_diff(a, b)
    if code == MINKOWSKI:
        return _minkowski(a, b, formula.p)
    if code == MAHALANOBIS:
        for axis in range(len(formula.whitening)):
            along = 0.0
            for column in range(width):
                along += formula.whitening[axis, column] * (a[column] - b[column])
            total += along * along
        return math.sqrt(total)
    if code == COSINE:
        return _cosine(a, b, 0.0, 0.0)
    if code == CORRELATION:
        return _cosine(a, b, total_of(a) / width, total_of(b) / width)
    if code == HAVERSINE:
        return _haversine(a, b)
    differing = either = 0
    if code == HAMMING:
        for column in range(width):
            differing += a[column] != b[column]
        return differing / width
    for column in range(width):
        differing += (a[column] != 0) != (b[column] != 0)
        either += (a[column] != 0) | (b[column] != 0)
    return differing / either if either else 0.0


@inline
def _largest_diff(a: Floats, b: Floats) -> float:
    largest = 0.0
    for column in range(len(a)):
        diff = abs(a[column] - b[column])
        largest = diff if diff > largest else largest
    return largest


@inline
def _minkowski(a: Floats, b: Floats, p: float) -> float:
    unit = _largest_diff(a, b)
    if unit == 0:
        return 0.0
    if abs(p * math.log2(unit)) < 900:
        unit = 1.0  # no power overflows, and dividing would round away exact ties
    total = 0.0
    for column in range(len(a)):
        total += (abs(a[column] - b[column]) / unit) ** p
    return float(unit * total ** (1 / p))


@inline
def _cosine(a: Floats, b: Floats, a_origin: float, b_origin: float) -> float:
    ab = aa = bb = 0.0
    for column in range(len(a)):
        x, y = a[column] - a_origin, b[column] - b_origin
        ab += x * y
        aa += x * x
        bb += y * y
    lengths = aa if aa == bb else math.sqrt(aa) * math.sqrt(bb)
    cosine = ab / lengths
    return 0.0 if cosine > 1 else 2.0 if cosine < -1 else 1 - cosine


_quick_cosine = reordered(_cosine)


@inline
def total_of(values: Floats) -> float:
    """Adds up values in their order."""
    total = 0.0
    for position in range(len(values)):
        total += values[position]
    return total


@inline
def _haversine(a: Floats, b: Floats) -> float:
    east = abs(a[1] - b[1])
    while east > 180:
        east = abs(east - 360)
    north_sine = math.sin(math.radians(abs(a[0] - b[0])) / 2)
    east_sine = math.sin(math.radians(east) / 2)
    cosines = math.cos(math.radians(a[0])) * math.cos(math.radians(b[0]))
    half_chord = math.sqrt(north_sine * north_sine + cosines * east_sine * east_sine)
    return 2 * EARTH_RADIUS * math.asin(half_chord if half_chord < 1 else 1.0)


@kernel
def _tabulate(
    formula: Formula, rows: Matrix, others: Matrix, table: Matrix, start: int, stop: int
) -> None:
    for row in range(start, stop):
        for other in range(len(others)):
            table[row, other] = distance(formula, rows[row], others[other])


_REASONS = (
    f"has a value beyond {LARGEST:g}, whose square overflows. Send it in larger units.",
    "is all zeros, so it has no cosine distance. Remove it, or use another metric.",
    "is constant, so it has no correlation. Remove it, or use another metric.",
    "has a latitude beyond 90 or a longitude beyond 360 degrees. Is latitude the first column?",
)


@kernel
def _first_unusable(code: int, rows: Matrix32, spare: Floats) -> tuple[int, int]:
    """Finds the first row that has no distance (or -1), and its index in `_REASONS`."""
    for row in range(len(rows)):
        values = read_row(rows, spare, row)
        origin = values[0] if code == CORRELATION else 0.0
        huge = nonzero = 0
        for column in range(len(values)):
            huge += not abs(values[column]) <= LARGEST
            nonzero += abs(values[column] - origin) >= SMALLEST
        if huge:
            return row, 0
        if not nonzero and code in (COSINE, CORRELATION):
            return row, 1 if code == COSINE else 2
        if code == HAVERSINE and (abs(values[0]) > 90 or abs(values[1]) > 360):
            return row, 3
    return -1, 0


def _check_resolution(rows: AnyMatrix) -> None:
    if np.abs(rows[0]).max() < SMALLEST and 0 < max(rows.max(), -rows.min()) < SMALLEST:
        raise InvalidInput(
            f"Every value is below {SMALLEST:g}, where squares round to 0. Send smaller units."
        )


def _whitening(rows: AnyMatrix) -> Matrix:
    """Computes W such that W.T @ W is the covariance's pseudo-inverse, taken in standard units."""
    if len(rows) < 2:
        raise InvalidInput("mahalanobis needs at least two rows, to learn their covariance.")
    count, width = rows.shape
    rank = min(count, width)
    with scratch() as keep:
        needed = 8 * rows.size + 8 * (3 * rank * rank + (rank + 4) * width)
        reserve(needed, "Learning the covariance", "Use fewer columns, or another `metric`.")
        centred = rows - widened(rows[0])  # exact for a constant column, which its mean is not
        centred -= centred.mean(axis=0)
        deviations = np.sqrt(np.einsum("ij,ij->j", centred, centred) / (count - 1))
        deviations[deviations == 0] = np.inf
        centred /= deviations
        # The products of the rows have the covariance's eigenvalues, and may be far fewer.
        variances, axes = eigh(gram(centred if count >= width else centred.T) / (count - 1))
        kept = variances > variances[-1] * 1e-13
        if not kept.any():
            return np.zeros((1, width))
        whitening = np.ascontiguousarray(axes.T[kept])
        whitening /= np.sqrt(variances[kept])[:, None]
        if count < width:
            whitening = product(whitening, centred)
            whitening /= np.sqrt((count - 1) * variances[kept])[:, None]
        whitening /= deviations
        keep(whitening.nbytes)
    return whitening
