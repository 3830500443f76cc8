# shellcheck shell=sh
# Read by each script. Set NEARKIN_URL and NEARKIN_API_KEY if the service is not a local one.
set -eu
# shellcheck disable=SC2034
samples=$(dirname "$0")/data

# call ROUTE [CURL OPTIONS]: prints the reply, also that of a refusal, which ends the script.
call() {
    route=$1
    shift
    curl --silent --show-error --fail-with-body "${NEARKIN_URL:-localhost:8000}$route" \
        ${NEARKIN_API_KEY:+--oauth2-bearer "$NEARKIN_API_KEY"} "$@"
}
