"""The routes, in the order in which they are matched and listed."""

from nearkin.api.routes import (
    aliases,
    datasets,
    evaluation,
    fits,
    health,
    jobs,
    models,
    plots,
    predictions,
    profiles,
    tuning,
)

ROUTERS = (
    predictions.router,
    fits.router,
    evaluation.router,
    tuning.router,
    models.router,
    profiles.router,
    plots.router,
    datasets.router,
    aliases.router,
    jobs.router,
    health.router,
)
