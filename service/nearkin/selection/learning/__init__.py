"""How k-NN learns its distance and its vote from a target.

1. `bases` describes each column by a few piecewise-linear functions.
2. `additive` fits the target as a sum of one function a column. That sum is the trend.
3. `nca` weighs the candidate coordinates, which `space` makes from the columns and the trend.
4. `voting` chooses the count of neighbours, their weights, and how the trend adjusts their vote.
5. `learner` runs these steps, and compares the result with the plain model.

Steps 3 and 4 judge by held-out rows, whose coordinates are what they would be had step 2 never
seen them.
"""
