#!/usr/bin/env bash
# Usage: demo.sh ONNXC [MODEL]
#
# Compiles, runs and times the digit reader, or else MODEL on made-up inputs.
set -euo pipefail
export LC_NUMERIC=C

onnxc=$1
model=${2:-}
digits=$(dirname "${BASH_SOURCE[0]}")/digits
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
program=$scratch/model.oxc

heading() { printf '\n== %s\n' "$1"; }

draw_image() {
  awk 'BEGIN { split("  /../++/##/##", shades, "/") }
       { row = ""; for (i = 1; i <= NF; i++) row = row shades[int($i / 4) + 1]; print "  " row }'
}

# Reads a line such as 1x10xf32=[0.01 0.9 ...].
name_likeliest() {
  sed -n 's/^1x10xf32=\[\(.*\)\]$/\1/p' |
    awk '{ best = 1; for (i = 2; i <= NF; i++) if ($i > $best) best = i
           printf "  This is a %d, with probability %.3f.\n", best - 1, $best }
         END { exit NR != 1 }'
}

heading "Compiling ${model:-$digits/digits.onnx}"
"$onnxc" compile "${model:-$digits/digits.onnx}" -o "$program"
echo "  The program has $(wc -c <"$program") bytes."

if [[ -n $model ]]; then
  heading "Inspecting it"
  "$onnxc" inspect "$model"
  heading "Timing it on made-up inputs"
  "$onnxc" bench "$program" --seconds 2
else
  image="1x1x8x8xf32=$(xargs <"$digits/sample.txt")"
  heading "Running it on a handwritten digit"
  draw_image <"$digits/sample.txt"
  "$onnxc" run "$program" --input "$image" | name_likeliest
  heading "Timing it"
  "$onnxc" bench "$program" --input "$image" --seconds 1
fi
