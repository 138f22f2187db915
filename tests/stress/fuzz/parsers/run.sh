#!/usr/bin/env bash
# Usage: run.sh SECONDS NAME   runs one fuzzer of build-sanitized/ on its corpus, and sums it up.
set -euo pipefail

seconds=$1 name=$2 build=build-sanitized
log=$build/corpus/$name.log
mkdir -p "$build/findings/$name"
if "$build/bin/fuzz_$name" "$build/corpus/$name" -max_total_time="$seconds" -max_len=4096 \
  -timeout=25 -print_funcs=0 -artifact_prefix="$build/findings/$name/" 2>"$log"; then
  echo "$name: no finding. $(tail -n 1 "$log")"
else
  grep -v '^#\|failed to allocate' "$log" | tail -n 60
  exit 1
fi
