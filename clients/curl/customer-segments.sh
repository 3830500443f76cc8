#!/bin/sh
# Prints each customer's segment as CSV. The service chooses the number of segments, and scales
# the columns so that income does not drown age.
# Usage: customer-segments.sh [FILE [ID COLUMN]]
. "$(dirname "$0")/common.sh"

call /kmeans/fit -H 'Accept: text/csv' \
    -F "data=@${1:-$samples/customers.csv}" --form-string "ids=${2:-customer_id}"
