"""The backend that works on a dataset's partitions, on a Dask cluster.

`client` hands tasks to Dask and `worker` runs them. `partitioned` keeps one value for each
partition on the workers, and `preparation`, `kmeans` and `neighbours` merge what those values
answer. Only `client` imports Dask, and only once there is work for it.
"""
