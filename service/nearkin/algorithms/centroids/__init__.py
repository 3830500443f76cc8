"""The one k-means engine, which plain, mini-batch and bisecting k-means share.

`tracker` follows each row's nearest centre, with the kernel in `assignment`, over the tiles of
`layout`, which `schedule` keeps sorted. `part` answers questions about the rows that one process
holds, and `parts` merges those answers. `lloyd`, `starts` and `refine` only ask `Parts`, so they
run unchanged on one table or on a cluster.
"""
