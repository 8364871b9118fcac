#!/usr/bin/env bash
# Runs many seeds of the simulation in short pieces, and adds up what they met.
#
#   soak.sh [SEEDS [FIRST]]    6150 seeds give a little over 100,000 crashes
#
# JOBS is how many pieces run at once. RUN is a command to put before each, such
# as nice.
set -euo pipefail
seeds=${1:-6150} first=${2:-100000} piece=150
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$(dirname "$0")"
${RUN:-} go test -c -o "$work/sim.test" .

status=0
for ((done = 0; done < seeds; done += piece)); do
	echo "-sim.first=$((first + done)) -sim.seeds=$((seeds - done < piece ? seeds - done : piece))"
done | GOMAXPROCS=1 xargs -L 1 -P "${JOBS:-2}" ${RUN:-} "$work/sim.test" -test.v -test.run='^TestSeeds$' -sim.lives=20 |
	tee "$work/log" | grep --line-buffered -Ev '^(=== RUN|--- PASS|PASS)| seen: ' || status=$?

tr -d '(,' <"$work/log" | awk '/ seeds from .* crashes / { seeds += $2; crashes += $6; cuts += $8; early += $13; faults += $16; acked += $19 }
	END { printf "total: %d seeds, %d crashes (%d power cuts, %d in recovery), %d disk faults, %d acked records\n", seeds, crashes, cuts, early, faults, acked }'
[ "$status" = 0 ] && echo "no violation" || { echo FAILED; exit 1; }
