#!/bin/sh
# Finds places with at least 5 points within some metres. `centers` are their latitude and
# longitude, and a point that belongs to none has the label -1.
# Usage: gps-hot-spots.sh [FILE [METRES]]
. "$(dirname "$0")/common.sh"

call /dbscan/fit -F "data=@${1:-$samples/pickups.csv}" \
    -F metric=haversine -F "eps=${2:-100}" -F min_samples=5
echo
