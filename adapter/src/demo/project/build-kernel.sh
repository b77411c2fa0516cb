#!/bin/sh
# Compiles transform.cl to transform.spv. Needs clang 15 and llvm-spirv 15.
# The debug information names the folder /lanescope-demo, which the launch key sourceMap maps to the real one.
set -eu
cd "$(dirname "$0")"
trap 'rm -f transform.bc' EXIT
clang-15 -target spir64 -cl-std=CL1.2 -g -O0 -fdebug-compilation-dir=/lanescope-demo \
    -emit-llvm -c transform.cl -o transform.bc
llvm-spirv-15 transform.bc -o transform.spv
