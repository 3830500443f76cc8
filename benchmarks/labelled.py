"""Generated tables whose clusters are known. Each takes a generator, and gives rows and labels."""

import numpy as np

NOISE = -1


def blobs(rng):
    """2 to 40 Gaussian clusters in 2 to 50 columns, up to tenfold apart in size."""
    return _separated(rng, rng.uniform(0.7, 1.3, rng.integers(2, 41)))


def few_blobs(rng):
    """The same with 2 to 6 clusters, which are the likeliest to look like fewer."""
    return _separated(rng, rng.uniform(0.7, 1.3, rng.integers(2, 7)))


def unequal_density(rng):
    """2 to 10 clusters whose spreads differ up to fivefold."""
    return _separated(rng, 5 ** rng.random(rng.integers(2, 11)))


def moons(rng):
    labels = rng.integers(0, 2, _row_count(rng))
    turns, side = rng.uniform(0, np.pi, len(labels)), 1 - 2 * labels
    rows = np.column_stack([labels + side * np.cos(turns), labels / 2 + side * np.sin(turns)])
    return rng.normal(rows, rng.uniform(0.02, 0.09)), labels


def rings(rng):
    """2 to 4 concentric rings with equally many rows, so that the outer ones are sparser."""
    labels = rng.integers(0, rng.integers(2, 5), _row_count(rng))
    turns = rng.uniform(0, 2 * np.pi, len(labels))
    rows = np.column_stack([np.cos(turns), np.sin(turns)]) * (1 + labels[:, None])
    return rng.normal(rows, rng.uniform(0.02, 0.12)), labels


def chains(rng):
    """2 to 6 long, thin, wavy bands side by side, in 2 to 5 columns."""
    labels = rng.integers(0, rng.integers(2, 7), _row_count(rng))
    along = rng.uniform(0, rng.uniform(3, 12), len(labels))
    rows = np.zeros((len(labels), rng.integers(2, 6)))
    rows[:, 0], rows[:, 1] = along, labels + np.sin(along) / 2
    return rng.normal(rows, rng.uniform(0.005, 0.1)), labels


def with_noise(shape):
    """Adds 2% to 20% of rows, spread evenly over the table's box."""

    def noisy(rng):
        rows, labels = shape(rng)
        count = int(len(rows) * rng.uniform(0.02, 0.2))
        noise = rng.uniform(rows.min(axis=0), rows.max(axis=0), (count, rows.shape[1]))
        return np.vstack([rows, noise]), np.append(labels, np.full(count, NOISE))

    return noisy


def no_clusters(rng):
    """One uniform box or one Gaussian cloud, in 1 to 50 columns of unequal spread."""
    size = _row_count(rng), int(51 ** rng.random())
    rows = rng.random(size) if rng.random() < 0.5 else rng.normal(size=size)
    return rows * rng.uniform(1, 3, size[1]), np.zeros(len(rows), int)


def _row_count(rng):
    return int(300 * 40 ** rng.random())


def _separated(rng, spreads):
    """Centres fall at random in a box, which grows until each pair of clusters has a gap."""
    count, columns = len(spreads), int(2 * 25.5 ** rng.random())
    # A cluster reaches about sqrt(columns) spreads from its centre, give or take one.
    radii = spreads * (np.sqrt(columns) + rng.uniform(2, 4))
    centres, side = np.empty((0, columns)), radii.mean()
    while len(centres) < count:
        centre = rng.uniform(-side, side, columns)
        gaps = np.linalg.norm(centres - centre, axis=1) - radii[: len(centres)]
        if (gaps >= radii[len(centres)]).all():
            centres = np.vstack([centres, centre])
        else:
            side *= 1.01
    shares = 10 ** rng.random(count)
    sizes = np.maximum(shares / shares.sum() * _row_count(rng), 10 * shares).astype(int)
    labels = rng.permutation(np.repeat(np.arange(count), sizes))
    return rng.normal(centres[labels], spreads[labels, None]), labels
