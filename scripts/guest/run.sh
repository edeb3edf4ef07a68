#!/bin/sh
# Run /run/lab/command in the booted guest, and leave its exit status beside it.
set -eu
touch /run/lab/booted
status=0
if [ -e /run/lab/interactive ]; then
    setsid --ctty --wait sh /run/lab/command <>/dev/ttyS1 >&0 2>&0 || status=$?
else
    sh /run/lab/command </dev/null >>/run/lab/output 2>&1 || status=$?
fi
echo "$status" >/run/lab/status
