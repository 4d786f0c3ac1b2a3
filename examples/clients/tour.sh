#!/usr/bin/env bash
# The board with curl and jq: a guarded write, a conflict, a watch and a take.
# Needs BLACKBOARD_URL, BLACKBOARD_TOKEN and BLACKBOARD_SPACE.
set -euo pipefail
space="$BLACKBOARD_URL/v1/spaces/$BLACKBOARD_SPACE"
folder="tour/$RANDOM$RANDOM"

api() {
    # The token goes through a pipe, because other users can read a command's arguments.
    curl --silent --show-error --fail-with-body \
        --header @<(printf 'Authorization: Bearer %s' "$BLACKBOARD_TOKEN") \
        --header 'Content-Type: application/json' "$@"
}

# A list gives the cursor from which a watch misses nothing.
cursor=$(api "$space/entries?prefix=$folder/" | jq -r .cursor)

# With no If-Match a write creates. To replace, name the version that you read.
api -X PUT "$space/entries/$folder/plan" -d '{"day": "Monday"}' | jq -r '"created version \(.version)"'
api -X PUT "$space/entries/$folder/plan" -H 'If-Match: "1"' -d '{"day": "Tuesday"}' |
    jq -r '"wrote version \(.version)"'

# A write from a stale version is refused, and the refusal holds the current entry.
if ! refusal=$(api -X PUT "$space/entries/$folder/plan" -H 'If-Match: "1"' -d '{"day": "Friday"}' 2>/dev/null); then
    jq -r '"\(.code): it is now \(.current.value.day)"' <<<"$refusal"
fi

# A long-poll answers at once if there is news. To go on, pass its cursor to the next one.
api "$space/events?prefix=$folder/&cursor=$cursor&wait=25" | jq -r '.events[] | "\(.type) \(.value.day)"'

# With an Idempotency-Key, a repeat after a lost answer adds no second tuple.
job=$(jq -n --arg folder "$folder" '{value: {kind: "resize", folder: $folder, width: 640}}')
for _ in first repeat; do
    api -X POST "$space/tuples" -H "Idempotency-Key: $folder" -d "$job" >/dev/null
done

# A take is a lease. Ack it when the work is done, or the tuple comes back. An empty answer means none came.
wanted=$(jq -n --arg folder "$folder" '{template: {kind: "resize", folder: $folder}, wait: 0, lease: 30}')
while taken=$(api -X POST "$space/tuples/take" -d "$wanted") && [ -n "$taken" ]; do
    jq -r '"resizing to \(.value.width)"' <<<"$taken"
    api -X POST "$BLACKBOARD_URL/v1/leases/$(jq -r .lease <<<"$taken")/ack" -d '{}' >/dev/null
done
