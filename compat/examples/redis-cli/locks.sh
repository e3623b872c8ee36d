#!/usr/bin/env bash
# The usual lock recipes, typed into redis-cli. Usage: locks.sh PORT
set -euo pipefail
port=$1

# Runs a command and checks what it prints against a regular expression. A null prints nothing.
expect() {
  local pattern=$1 reply
  shift
  reply=$(redis-cli -p "$port" "$@" | xargs)
  [[ $reply =~ ^($pattern)$ ]] || { echo "$*: got '$reply', expected '$pattern'"; exit 1; }
}

# 1. Take a lock. The winner gets OK; the loser gets a null and changes nothing.
soon=$(($(date +%s) + 30))
for expiry in "EX 30" "PX 30000" "EXAT $soon" "PXAT ${soon}000"; do
  read -r unit amount <<<"$expiry"
  expect OK SET "job:$unit" alice NX "$unit" "$amount"
  expect "" SET "job:$unit" bob NX EX 999
  expect alice GET "job:$unit"
  expect "2[0-9]|30" TTL "job:$unit"
  expect "2[0-9]{4}|30000" PTTL "job:$unit"
done
expect -2 TTL job:missing
expect OK SET job:forever alice NX
expect -1 PTTL job:forever

# 2. Renew and release only as the owner.
renew='if redis.call("get", KEYS[1]) == ARGV[1] then return redis.call("pexpire", KEYS[1], ARGV[2]) end return 0'
release='if redis.call("get", KEYS[1]) == ARGV[1] then return redis.call("del", KEYS[1]) end return 0'
expect 0 EVAL "$renew" 1 job:EX bob 60000
expect 1 EVAL "$renew" 1 job:EX alice 60000
expect "5[0-9]|60" TTL job:EX
expect 0 EVAL "$release" 1 job:EX bob
expect 1 EVAL "$release" 1 job:EX alice

expect "" SET job:PX bob IFEQ bob EX 60
expect OK SET job:PX alice IFEQ alice EX 60
expect 0 DELEX job:PX IFEQ bob
expect 1 DELEX job:PX IFEQ alice

expect "OK alice OK QUEUED 1" <<'END'
WATCH job:EXAT
GET job:EXAT
MULTI
DEL job:EXAT
EXEC
END

# DELIFEQ is Valkey's spelling, which Redis does not have.
if redis-cli -p "$port" INFO server | grep -qE '^server_name:(leasehold|valkey)'; then
  expect 0 DELIFEQ job:PXAT bob
  expect 1 DELIFEQ job:PXAT alice
fi

# 3. The older recipes. A crash between these two commands leaves a lock that never expires.
expect 1 SETNX old:steps alice
expect -1 TTL old:steps
expect 1 EXPIRE old:steps 30

# MULTI closes that gap, but a loser's EXPIRE still runs and extends the holder's lease.
expect "OK QUEUED QUEUED 0 1" <<'END'
MULTI
SETNX old:steps bob
EXPIRE old:steps 900
EXEC
END
expect "89[0-9]|900" TTL old:steps

# A script can set the expiry only for the winner.
acquire='if redis.call("setnx", KEYS[1], ARGV[1]) == 1 then return redis.call("expire", KEYS[1], ARGV[2]) end return 0'
expect 1 EVAL "$acquire" 1 old:script alice 30
expect 0 EVAL "$acquire" 1 old:script bob 900
expect "2[0-9]|30" TTL old:script

echo "all as expected"
