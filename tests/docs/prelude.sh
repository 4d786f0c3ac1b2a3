# What a page of the manual finds when its examples start. Its hidden steps may call these functions.
set -Euo pipefail
EXITS=""
trap 'code=$?; [[ " $EXITS " == *" $code "* ]] || { echo "$WHERE: exit $code from: $BASH_COMMAND" >&2; exit 1; }' ERR

stop_server() {
  if [[ -n ${SERVER:-} ]]; then
    kill "$SERVER"
    cat <&3 >/dev/null
    SERVER=""
  fi
}

look_at_demo() {
  exec 4< <(exec blackboard "$@")
  local demo=$! line
  while read -r -u 4 line && [[ $line != "Your inbox"* ]]; do :; done
  says "Inbox" curl --silent --fail --location --cookie "" "${line##* }" || return 1
  kill "$demo"
  cat <&4 >/dev/null
}

# A reader leaves `blackboard serve` running in another terminal, and stops the demo after a look.
blackboard() {
  if [[ $1 == demo ]]; then
    look_at_demo "$@"
    return
  fi
  if [[ $1 != serve ]]; then
    command blackboard "$@"
    return
  fi
  stop_server
  exec 3< <(exec blackboard "$@" --port 0 $([[ -n ${WHOLE_MANUAL:-} ]] || echo --no-agents))
  SERVER=$!
  local line
  read -r -u 3 line || return 1
  SERVED_AT=${line##* }
  [[ -z ${BLACKBOARD_URL:-} ]] || BLACKBOARD_URL=$SERVED_AT
}

# The server, people and space that docs/setup.md makes.
a_team() {
  blackboard serve
  ADMIN=$(<"$BLACKBOARD_DATA/admin.token")
  export ADMIN BLACKBOARD_URL=$SERVED_AT BLACKBOARD_TOKEN=$ADMIN BLACKBOARD_SPACE=team
  blackboard spaces add team
  ANA=$(blackboard people add ana -s team)
  BO=$(blackboard people add bo -s team)
  CY=$(blackboard people add cy -s team)
  export ANA BO CY
}

# says TEXT COMMAND...
says() {
  local output
  output=$("${@:2}" 2>&1) || true
  [[ $output == *"$1"* ]] || { echo "No \"$1\" in: $output" >&2; return 1; }
}

# Wait for what a command in the background will do.
soon_says() {
  local until=$((SECONDS + 30))
  while ((SECONDS < until)) && ! says "$@" 2>/dev/null; do sleep 0.1; done
  says "$@"
}

python() {
  if [[ $1 == *.py ]]; then run-python "$@"; else command python "$@"; fi
}

# api TOKEN PATH CURL_OPTION...: a call in the team's space.
api() {
  curl -sS --fail-with-body -H "Authorization: Bearer $1" "$BLACKBOARD_URL/v1/spaces/team/$2" "${@:3}"
}

# Have the scripts use the environment of this test, since each would take a minute to make its own.
lend_environment() {
  export PYTHONSAFEPATH=1  # Or `python -m` would take the bare checkout for the installed package.
  echo 'prepare_environment() { ln -sfn "$TEST_ENVIRONMENT" "$1"; }' >scripts/environment.sh
}
