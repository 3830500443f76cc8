"""The one k-means engine, which plain, mini-batch and bisecting k-means share.

`tracker` follows each row's nearest centre, with the kernel in `assignment`, over the tiles of
`layout`, which `schedule` keeps sorted. `partition` computes statistics of the rows that one
process holds, and `partitioned` merges them. `lloyd`, `starts` and `refine` use only the merged
statistics, so they run unchanged on one table or on Dask. Where rows lie in groups that are far
apart, `groups` gives each its own tracker.

Wide rows take other ways. `products` proposes their nearest centres, from which `scanner` labels
them exactly. `wide` refines their start, with `hartigan` and `split_merge`.
"""
