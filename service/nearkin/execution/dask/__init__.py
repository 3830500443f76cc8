"""Work on a dataset's parts, on a Dask cluster.

`cluster` hands tasks to Dask and `worker` runs them. `spread` keeps one value for each part on the
workers, and `preparation`, `kmeans` and `neighbours` merge what those values answer. Only `cluster`
imports Dask, and only once there is work for it.
"""
