"""The routes, in the order in which they are matched and listed."""

from nearkin.api.routes import aliases, datasets, fits, health, jobs, models, predictions

ROUTERS = (
    predictions.router,
    fits.router,
    models.router,
    datasets.router,
    aliases.router,
    jobs.router,
    health.router,
)
