import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from sklearn import metrics

from nearkin.scores.agreement import agreement


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.integers(1, 400), st.integers(1, 60), st.integers(1, 60), st.floats(0, 1))
@example(200_000, 3, 2, 0.5)
def test_equals_scikit_learn(count, clusters, classes, copied):
    rng = np.random.default_rng(count)
    target = rng.integers(0, classes, count)
    labels = np.where(rng.random(count) < copied, target, rng.integers(0, clusters, count))
    homogeneity, completeness, v = metrics.homogeneity_completeness_v_measure(target, labels)
    alone = len(set(labels)) == len(set(target)) == count  # scikit-learn's AMI is then 0/0

    assert agreement(labels, target) == pytest.approx(
        {
            "ari": metrics.adjusted_rand_score(target, labels),
            "ami": 1 if alone else metrics.adjusted_mutual_info_score(target, labels),
            "homogeneity": homogeneity,
            "completeness": completeness,
            "v_measure": v,
        },
        abs=1e-9,
    )
