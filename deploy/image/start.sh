#!/bin/sh
# Runs offkilter with the kernels that were compiled into the image.
set -eu
prefix=$(dirname "$(dirname "$0")")

# Numba compiles anew for every model of processor unless it is told a family.
if grep -qw avx2 /proc/cpuinfo; then family=x86-64-v3; else family=generic; fi
export NUMBA_CPU_NAME="${NUMBA_CPU_NAME:-$family}" NUMBA_CPU_FEATURES=

# It reads its cache only from a folder that it can also write to.
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$prefix/kernels/." "$NUMBA_CACHE_DIR"

exec "$prefix/bin/offkilter" "$@"
