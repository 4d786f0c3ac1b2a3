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

# A reader leaves `blackboard serve` running in another terminal.
blackboard() {
  if [[ $1 != serve ]]; then
    command blackboard "$@"
    return
  fi
  stop_server
  exec 3< <(exec blackboard "$@" --port 0 --no-agents)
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
