#!/bin/sh
# Gives each new embedding the label of the known ones that are most like it, and prints CSV.
# Usage: label-embeddings.sh [KNOWN.npy LABELS.csv NEW.npy]
. "$(dirname "$0")/common.sh"

call /knn/predict -H 'Accept: text/csv' \
    -F "data=@${1:-$samples/known.npy}" \
    -F "target=@${2:-$samples/topics.csv}" \
    -F "query=@${3:-$samples/new.npy}" \
    -F metric=cosine -F weights=distance
