#!/usr/bin/env bash
# Runs a command under a Picket lock, with only bash and curl, on Linux.
#
#   with-lock.sh [-t TTL_SECONDS] [-w WAIT_SECONDS] NAME COMMAND...
#
# It reads PICKET_ENDPOINTS, PICKET_CLUSTER, PICKET_API_KEY and PICKET_CA_FILE, gives
# the command PICKET_TOKEN, and exits as `picket run` does. If the lock is lost, the
# command's process group gets SIGTERM and then, before the lease ends, SIGKILL.
set -u

die() {
  printf 'with-lock: %s\n' "$2" >&2
  exit "$1"
}

# tick sets now, in milliseconds, from a clock that nobody can set.
tick() {
  local uptime
  read -r uptime _ </proc/uptime
  now=$((10#${uptime/./} * 10))
}

# post NODE ROUTE TIMEOUT_MS BODY sets status and reply. The key and the claim's
# id go through pipes, since anybody can read a command line.
post() {
  local url=${1%/} host=${1%%/*} timeout answer give_up=$((now + $3))
  if [[ $url != *://* ]]; then
    [[ $host =~ :[0-9]+$ ]] || url=$host:7400${url#"$host"}
    url=http${PICKET_CA_FILE:+s}://$url
  fi
  printf -v timeout %d.%03d $(($3 / 1000)) $(($3 % 1000))
  # curl can overrun --max-time, for example in a DNS lookup. So it runs in the
  # background, and this script's own clock decides how long to wait for it.
  exec {answer}< <(
    exec 2>/dev/null
    reply=$(curl -q --silent --show-error --globoff --noproxy '*' --max-time "$timeout" --write-out '%{http_code}' \
      ${PICKET_CA_FILE:+--cacert "$PICKET_CA_FILE"} ${cluster:+--header "Picket-Cluster: $cluster"} \
      --header @/dev/fd/3 --data-binary @- --url "$url/v1/$2" \
      3<<<"${key:+Authorization: Bearer $key}" <<<"$4" 2>&1) || reply=${reply%[0-9][0-9][0-9]}000
    printf %s "$reply"
  )
  until read -r -t 0 -u "$answer" || { tick && ((now >= give_up)); }; do sleep 0.02; done
  reply="$url did not answer in time000"
  if read -r -t 0 -u "$answer"; then IFS= read -r -d '' -u "$answer" reply; fi
  exec {answer}<&-
  status=${reply: -3} reply=${reply%???}
}

# call ROUTE GIVE_UP TIMEOUT_MS tries the nodes in turn, always with the same id,
# until one gives a success or a refusal. It sets sent, status and reply.
call() {
  local body
  status=000 reply="no time was left"
  while tick && ((now < $2)); do
    sent=$now body="\"id\":\"$id\""
    if [[ $1 == acquire ]]; then
      body+=",$claim,\"wait_ms\":$((wait_until > now ? wait_until - now : 0))"
    fi
    post "${nodes[node]}" "$1" $(($2 - now < $3 ? $2 - now : $3)) "{$body}"
    case $status in
      200) return 0 ;;
      000 | 429 | 5??) node=$(((node + 1) % ${#nodes[@]})) ;;
      *) return 1 ;;
    esac
    sleep 0.05
  done
  status=000
  return 1
}

message() {
  local pattern='"message":"(([^"\]|\\.)*)"'
  [[ $reply =~ $pattern ]] && reply=${BASH_REMATCH[1]//\\\"/\"}
  [[ $status == 000 ]] && reply="no quorum within reach (${reply%$'\n'})"
  printf %s "$reply"
}

quote() {
  local text=${1//\\/\\\\}
  printf '"%s"' "${text//\"/\\\"}"
}

# extend reads a grant or a renewal. The lease counts from sending: the reply may
# have been long on its way. Its last fifth is for stopping the command, and for
# clock drift.
extend() {
  local lease
  [[ $reply =~ [{,]\"token\":([0-9]+) ]] && token=${BASH_REMATCH[1]} &&
    [[ $reply =~ [{,]\"lease_ms\":([0-9]+) ]] && lease=${BASH_REMATCH[1]} || return 1
  safe_until=$((sent + lease - (lease > ttl ? lease : ttl) / 5))
  renew_at=$((sent + lease - ttl * 2 / 3))
}

renew() { call renew "$1" "$attempt" && extend; }

# release PATIENCE_MS. A claim that cannot be released expires.
release() { tick && call release $((now + $1)) "$attempt"; }

acquire() {
  tick
  wait_until=$((now + wait))
  local give_up=$((wait_until + patience)) failure
  while true; do
    read -r id </proc/sys/kernel/random/uuid
    # A waiter keeps its place for 5 s with no request open, so a node gets 3 s.
    if call acquire "$give_up" 3000 && extend; then
      # A late or repeated reply may leave little of the lease.
      while tick; do
        ((now < safe_until - ttl / 3)) && return
        renew "$give_up" || break
      done
    fi
    failure=$(message)
    case $status in
      410) ;; # a claim that ended before it could be used is tried anew
      409) die 75 "$failure" ;;
      401 | 403) die 77 "$failure" ;;
      000) release 1000; die 69 "$failure" ;; # a grant's reply may have been lost
      *) die 64 "$failure" ;;
    esac
  done
}

running() { kill -0 -- "$1" 2>/dev/null; }
signal() { kill "-$1" -- "-$job" 2>/dev/null; }

lose() {
  signal TERM
  tick
  local kill_at=$(((now < safe_until ? now : safe_until) + ttl / 10))
  while running "-$job" && tick && ((now + 50 < kill_at)); do sleep 0.05; done
  signal KILL
  release 1000
  die 76 "lost $name: $1"
}

supervise() {
  set -m # gives the command a process group of its own
  PICKET_TOKEN=$token "$@" &
  job=$!
  set +m
  # Renewal goes on until the command has acted on a signal.
  trap 'signal INT' INT
  trap 'signal TERM' TERM
  trap 'signal HUP' HUP
  while running "$job"; do
    tick
    if ((now >= renew_at)); then renew "$safe_until" || lose "$(message)"; fi
    sleep 0.1
  done
  wait "$job"
  local code=$?
  signal KILL # what the command left running must not outlive the lock
  tick
  ((now < safe_until)) || lose "its lease ran out before it could be renewed"
  release "$patience"
  [[ $status != 410 ]] || die 76 "lost $name: $(message)"
  exit "$code"
}

usage="usage: with-lock.sh [-t TTL_SECONDS] [-w WAIT_SECONDS] NAME COMMAND..."
ttl=10 wait=0
while getopts t:w: option; do
  case $option in
    t) ttl=$OPTARG ;;
    w) wait=$OPTARG ;;
    *) die 64 "$usage" ;;
  esac
done
shift $((OPTIND - 1))
(($# >= 2)) || die 64 "$usage"
[[ $ttl =~ ^0*[1-9][0-9]{0,5}$ && $wait =~ ^[0-9]{1,6}$ ]] || die 64 "-t and -w take whole seconds, and -t at least 1"

name=$1 ttl=$((10#$ttl * 1000)) wait=$((10#$wait * 1000)) node=0
attempt=$((ttl < 15000 ? ttl / 5 : 3000)) # a silent node must leave time to try the others
patience=$((ttl < 10000 ? ttl : 10000))
claim="\"lock\":$(quote "$name"),\"ttl_ms\":$ttl,\"label\":$(quote "with-lock.sh on $HOSTNAME")"
IFS=$', \t\r' read -ra nodes <<<"${PICKET_ENDPOINTS:-127.0.0.1:7400}"
IFS=$' \t\r' read -r key <<<"${PICKET_API_KEY:-}"
IFS=$' \t\r' read -r cluster <<<"${PICKET_CLUSTER:-}" # a node of another cluster then refuses each call
shift

trap 'release 1000; exit 130' INT
trap 'release 1000; exit 143' TERM
acquire
supervise "$@"
