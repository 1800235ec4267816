#!/bin/sh
# Runs a command in a Linux network namespace of its own, where only loopback exists.
exec unshare --map-root-user --net \
    sh -c 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"' loopback_only "$@"
