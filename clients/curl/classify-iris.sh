#!/bin/sh
# Names the species of two flowers from the built-in iris table, and scores the method.
. "$(dirname "$0")/common.sh"

call /knn/predict --json '{
    "data": "iris", "target": "species", "n_neighbors": 5,
    "query": [[5.0, 3.4, 1.5, 0.2], [6.9, 3.1, 5.8, 2.2]],
    "return_probabilities": true
}'
echo

# The share of right answers on flowers that the model has not seen, by 10 folds.
call /evaluate --json '{"data": "iris", "target": "species", "n_neighbors": 5, "cv": 10}'
echo
