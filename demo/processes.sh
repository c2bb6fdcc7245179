# shellcheck shell=bash
# The demo's directory and processes. Whatever ends the script removes them all.

declare -A pids=()
dir=$(mktemp -d -t poolscope-demo-XXXXXX)
trap clean_up EXIT
trap 'exit 0' INT TERM HUP
cd "$dir" || exit

# The servers refuse to run as root. A change of user forgets the parent-death signal, so it is set again.
data=$dir/servers
mkdir -m 700 "$data"
as_server=()
if [ "$(id -u)" = 0 ]; then
  # shellcheck disable=SC2034 # demo/run uses it
  as_server=(setpriv --reuid=65534 --regid=65534 --clear-groups --pdeathsig=KILL --)
  chmod 711 "$dir"
  chown 65534:65534 "$data"
fi

clean_up() {
  trap '' INT TERM HUP PIPE
  set +e
  local name
  for name in "${!pids[@]}"; do
    # PostgreSQL must end its own children and free its shared memory.
    if [ "$name" = postgres ]; then kill -QUIT "${pids[$name]}"; else kill -KILL -- "${pids[$name]}" "-${pids[$name]}"; fi
  done
  wait
  rm -rf "$dir"
  echo "Stopped, and removed $dir."
} 2>/dev/null

give_up() {
  echo "error: $1 $2. The end of its log:" >&2
  tail -n 20 "$dir/$1.log" >&2
  exit 1
}

# step NAME COMMAND...: runs a command quietly, unless it fails.
step() {
  "${@:2}" >"$dir/$1.log" 2>&1 || give_up "$1" failed
}

# start NAME COMMAND...: runs a command in the background. In its own session it misses the terminal's
# Ctrl-C, which leaves the stopping to clean_up; and it dies even if this script is killed outright.
start() {
  setsid setpriv --pdeathsig=KILL -- "${@:2}" >"$dir/$1.log" 2>&1 </dev/null &
  pids[$1]=$!
}

check() {
  kill -0 "${pids[$1]}" 2>/dev/null && return
  unset "pids[$1]"
  give_up "$1" ended
}

# await NAME COMMAND...: waits until the command succeeds.
await() {
  local limit=$((SECONDS + 120))
  until "${@:2}" >/dev/null 2>&1; do
    check "$1"
    [ "$SECONDS" -lt "$limit" ] || give_up "$1" "did not start"
    sleep 0.2
  done
}

supervise() {
  local name
  while sleep 1; do
    for name in "${!pids[@]}"; do check "$name"; done
  done
}

listening() {
  (: <"/dev/tcp/127.0.0.1/$1") 2>/dev/null
}

# free_port FIRST: the first port from there on that nothing listens on.
free_port() {
  local port=$1
  while grep -qsE "^ *[0-9]+: [0-9A-F]+:$(printf %04X "$port") [0-9A-F:]+ 0A " /proc/net/tcp /proc/net/tcp6; do
    port=$((port + 1))
  done
  echo "$port"
}
