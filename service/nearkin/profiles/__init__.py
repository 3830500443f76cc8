"""Says what sets each cluster apart, in the table's own columns and in plain words.

1. `columns` picks the columns that can describe a cluster, whether or not they were features.
2. `amounts`, `categories` and `words` each contrast one column in every cluster with the other
   rows, by the one effect size and the one test against chance in `contrast`.
3. `traits` takes each cluster's strongest traits, less those that repeat another, and `formatting`
   rounds them as a person would.
4. `profile` adds the sizes, places and `typical` rows, and writes the summaries.
"""
