#!/bin/sh
# Wakes the model once when a disk passes a limit, and again only after it has been below it.
# Usage: disk_full.sh FOLDER PERCENT
set -eu

request=$(cat)
report=$(df -P "$1")
used=$(printf '%s\n' "$report" | sed -n '2s/.* \([0-9][0-9]*\)% .*/\1/p')
: "${used:?df gave no percentage}"
case $request in *'"full":true'*) was=true ;; *) was=false ;; esac
if [ "$used" -ge "$2" ]; then full=true; else full=false; fi
reason="\"reason\":{\"code\":\"disk_use\",\"message\":\"The disk is $used% full\"}"
next="\"nextCheckpoint\":{\"full\":$full}"

if [ $full = $was ]; then
  echo "{\"protocolVersion\":1,\"control\":{\"decision\":\"quiet\",$reason}}"
elif [ $full = false ]; then
  echo "{\"protocolVersion\":1,\"control\":{\"decision\":\"quiet\",$reason,$next}}"
else
  now=$(date -u +%Y-%m-%dT%H:%M:%SZ)
  cat <<REPLY
{"protocolVersion":1,
 "control":{"decision":"activate",$reason,$next,
  "event":{"id":"disk-$now","kind":"disk.full","occurredAt":"$now"}},
 "handoff":{"summary":"The disk is $used% full","data":{"percent":$used}}}
REPLY
fi
