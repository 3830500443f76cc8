"""What the picture of an outlier model shows."""

from functools import partial

import numpy as np

from nearkin.base.outliers import OutlierModel
from nearkin.messages import counted
from nearkin.models.sample import Sample
from nearkin.models.stored import StoredModel
from nearkin.plots.canvas import Drawing
from nearkin.plots.outliers import draw_outliers
from nearkin.plots.scatter import Scatter
from nearkin.runtime.memory import reserve
from nearkin.services.pictures.axes import Layout, plane_of


def outlier_drawing(
    stored: StoredModel, sample: Sample, x: str | None, y: str | None, layout: Layout
) -> Drawing:
    """Works out the picture of the sample and of the oddest rows, which the sample may lack."""
    model: OutlierModel = stored.model
    reserve(3 * model.scores.nbytes + 4 * model.oddest.nbytes, "Drawing the picture")
    rows, top = np.concatenate([sample.rows, model.oddest]), stored.details["top"]
    if layout == "auto" and x is None and y is None and rows.shape[1] > 2:
        layout = "components"  # a neighbour layout would pull a far row in
    title = (
        f"{stored.algorithm_name}: the {len(top):,} oddest of {counted(stored.n_samples, 'row')}"
    )
    scatter = Scatter(title, plane_of(stored, Sample(rows), x, y, layout, crop=False), rows)
    threshold = stored.details["threshold"]
    return partial(
        draw_outliers, scatter=scatter, top=top, scores=model.scores, threshold=threshold
    )
