# shellcheck shell=bash
# Sets up what compiles kernels for both makers' GPUs, on a machine that has neither. Source it after tools/toolchain.sh.

rocm=$(realpath -m "${cache:?}/rocm-6")
llvm=$(realpath -m "$cache/llvm-19")
hip_clang=$llvm/bin/clang++-19

# conda-forge has HIP's runtime and device libraries. Its only copy of their headers is inside triton.
ensure_rocm() {
  local forge=(--override-channels --channel conda-forge)
  ensure_extra "$llvm" "clang for AMD GPUs" {clang,clangxx,lld,llvm-tools}=19.1.7
  [[ ! -f $rocm/share/hip/version ]] || return 0
  say "installing HIP's headers and device libraries into ${rocm#"${root:?}"/}"
  create_environment "$rocm" "${forge[@]}" hip-runtime-amd=6.3.3 rocm-device-libs=6.4.3
  create_environment "$rocm-headers" "${forge[@]}" --no-deps triton=3.3.1
  cp -r "$rocm-headers"/lib/python3*/site-packages/triton/backends/amd/include/hip "$rocm/include/"
  rm -rf "$rocm-headers"
  ln -s lib/amdgcn "$rocm/amdgcn"
  # Without this file clang assumes HIP 3.5.
  mkdir -p "$rocm/share/hip"
  printf 'HIP_VERSION_%s\n' MAJOR=6 MINOR=2 PATCH=41134 >"$rocm/share/hip/version"
}

# module_options NVIDIA_ARCHITECTURES AMD_ARCHITECTURES adds to `options`. The code of CUDA 12.9 runs on the oldest driver.
module_options() {
  local nvcc
  nvcc=$(conda_nvcc "${oldest_driver:?}")
  ensure_rocm
  cuda_options "$nvcc" "$1"
  hip_options "$rocm" "$hip_clang" "$2"
  options+=(-DCMAKE_CUDA_FLAGS=--threads=0)
}

# The RTX 20 to 50 series, the A100 and the H100, and PTX for all other GPUs from the H100 on. Then every AMD GPU that
# Varve has kernels for and this clang knows.
options_for_every_gpu() {
  module_options "75-real;80-real;86-real;89-real;90-real;120-real;90-virtual" \
    "gfx906;gfx1030;gfx1031;gfx1032;gfx1034;gfx1100;gfx1101;gfx1102;gfx1103;gfx1150;gfx1151;gfx1152;gfx1200;gfx1201"
}

# These GPUs take every branch that the kernels have for a GPU.
options_for_sample_gpus() { module_options "75-real;90-real;120-real" "gfx906;gfx1030;gfx1100;gfx1201"; }
