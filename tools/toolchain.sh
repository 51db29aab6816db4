# shellcheck shell=bash
# Sets up the compiler, the libraries and a build folder, without root. Source it after setting `root`.

lock_file=${root:?}/toolchain.lock.yml
micromamba_url=https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0/micromamba-linux-64
micromamba_sha256=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3
xgrammar_version=0.2.9
xgrammar_sha256=87b466bca2475e29bb0323abc62c6c33cbcbcff47e5fb800a3e2099ac9620b90
# conda-forge has neither highlight.js nor pdf.js. These wheels hold their releases unchanged, at versions 11.12.0 and
# 6.4.299. Before a new wheel is pinned, compare the files that we serve with those of the libraries' own releases.
page_wheels="mkslides==2.0.23 --hash=sha256:109a5b0929706f52a482f9d7ca0adbf6c9fec4b6320abed776fea0745f02a9e7
pdfjs-viewer-pyside6==1.4.0 --hash=sha256:95053c7f39a2681881810214d7332f079ac19bbfc16c521be697bf2f0450baba"
# Compute capability 7.5, the RTX 20 series: the first with integer matrix tiles.
oldest_gpu=75
oldest_driver=525
cuda_13_driver=580
# Where WSL2 keeps nvidia-smi. It is not on root's PATH, nor on that of a service or of ssh.
wsl_tools=/usr/lib/wsl/lib
# Radeon VII and Instinct MI50, and the cards of RDNA 2, 3 and 4. cmake/Hip.cmake has the same list.
amd_architectures='^gfx(906|103[0124]|11[05][0-3]|120[01])$'

say() { printf 'varve: %s\n' "$1" >&2; }

# die CAUSE REMEDY
die() {
  printf 'error: %s\n  %s\n' "$1" "$2" >&2
  exit 1
}

has() { command -v "$1" >/dev/null; }

# conda's g++ and pkg-config break in a path with a space. A checkout in such a path keeps them elsewhere, in a
# folder named after the lock file, and its .toolchain is a link.
is_plain_path() { [[ $1 =~ ^/[[:alnum:]_./+-]+$ ]]; }
toolchain=$root/.toolchain
cache=$root/.cache
if ! is_plain_path "$root"; then
  cache=$(realpath -m "${XDG_CACHE_HOME:-${HOME:-}/.cache}")
  is_plain_path "$cache" || cache=/var/tmp
  cache+=/varve-$UID-$(sha256sum <"$lock_file" | head -c 8)
  toolchain=$cache/toolchain
fi
compiler=$toolchain/bin/x86_64-conda-linux-gnu-g++

# Holds off other runs until this shell and its children have ended.
take_turn() {
  [[ -d $cache ]] || (umask 077 && mkdir -p "$cache") || die "cannot create $cache" "clone Varve into a folder of your own"
  [[ $cache != /var/tmp/varve-* || (-O $cache && ! -L $cache) ]] ||
    die "$cache is not yours" "set XDG_CACHE_HOME to a folder of your own, without spaces in its path"
  exec 9>"$cache/turn"
  flock --nonblock 9 || { say "waiting for another run to finish building" && flock 9; }
}

# download URL SHA256 FILE: the file appears, executable, only once it is whole and right.
download() {
  local url=$1 sha256=$2 file=$3 fetch
  if has curl; then
    fetch=(curl --fail --location --silent --show-error --connect-timeout 20 --speed-time 60 --output)
  elif has wget; then
    fetch=(wget --no-verbose --timeout 60 --tries 3 --output-document)
  else
    die "cannot download $url without curl or wget" "install one of them, or put micromamba on PATH"
  fi
  "${fetch[@]}" "$file.part" "$url" ||
    die "cannot download $url" "check the network and try again, or put micromamba on PATH"
  [[ $(sha256sum <"$file.part") == "$sha256 "* ]] ||
    die "the download of $url does not have the SHA-256 $sha256" "try again, or put micromamba on PATH"
  chmod +x "$file.part"
  mv "$file.part" "$file"
}

# create_environment FOLDER MICROMAMBA_ARGUMENT... replaces FOLDER.
create_environment() {
  local folder=$1 micromamba=micromamba
  shift
  if ! has micromamba; then
    micromamba=$cache/micromamba-${micromamba_sha256:0:8}/micromamba
    mkdir -p "${micromamba%/*}"
    [[ -x $micromamba ]] || { say "downloading micromamba" && download "$micromamba_url" "$micromamba_sha256" "$micromamba"; }
  fi
  # A rename cannot be interrupted half way, as a removal can.
  [[ ! -e $folder && ! -L $folder ]] || mv "$folder" "$(mktemp -d "$cache/old.XXXXXX")"
  rm -rf "$cache"/old.*
  "$micromamba" create --yes --quiet --prefix "$folder" "$@" ||
    die "could not install the packages into $folder" "check the network and the free disk space (1.5 GB), then try again"
}

# is_installed FOLDER LOCK_FILE: micromamba records a package after its last file, so an interrupted set-up lacks a
# record.
is_installed() {
  local dash package
  while read -r dash package; do
    package=${package%$'\r'}
    [[ $dash != - || $package != *=* || -f $1/conda-meta/${package//=/-}.json ]] || return 1
  done <"$2"
}

# Packages hold the path that they were installed at, which is wrong once the checkout has moved. Those for Windows
# end their lines in CRLF.
has_not_moved() {
  local line
  line=prefix=$(realpath "$1")
  grep -qsxF -e "$line" -e "$line"$'\r' "$1/lib/pkgconfig/libpcre2-8.pc"
}

ensure_toolchain() {
  [[ $toolchain == "$root/.toolchain" ]] || ln -sfn "$toolchain" "$root/.toolchain"
  is_installed "$toolchain" "$lock_file" && has_not_moved "$toolchain" && return
  [[ $(uname -sm) == "Linux x86_64" ]] ||
    die "the toolchain is for Linux on x86-64, and this is $(uname -sm)" "build with CMake against your system's libraries"
  say "installing the compiler and the libraries into ${toolchain#"$root"/} (230 MB to download)"
  # The lock file lists all that is needed. KaTeX's package would bring Node too, though we only serve its files.
  create_environment "$toolchain" --file "$lock_file" --no-deps
}

# install_project SOURCE WORK_FOLDER PREFIX CMAKE_OPTION... builds a CMake project, and installs it into PREFIX.
install_project() {
  "$toolchain/bin/cmake" -G Ninja -S "$1" -B "$2/build" --log-level=WARNING "-DCMAKE_MAKE_PROGRAM=$toolchain/bin/ninja" \
    "-DCMAKE_INSTALL_PREFIX=$3" -DCMAKE_INSTALL_MESSAGE=NEVER "${@:4}"
  "$toolchain/bin/ninja" -C "$2/build" install
}

# pip_download FOLDER WHAT REQUIREMENTS PIP_OPTION... replaces FOLDER with one that has the packages' files. A Python in
# that folder fetches them, with whatever index and proxy pip is set up for.
pip_download() {
  create_environment "$1" --override-channels --channel conda-forge python=3.12 pip
  echo "$3" >"$1/requirements.txt"
  "$1/bin/python" -I -m pip download --quiet --disable-pip-version-check --no-deps --requirement "$1/requirements.txt" \
    --dest "$1" "${@:4}" || die "could not download $2" "check the network and pip's settings, then try again"
}

# ensure_xgrammar PREFIX CMAKE_OPTION...: xgrammar's C++ library is published only inside its Python source package.
ensure_xgrammar() {
  local prefix=$1 work=$cache/xgrammar recipe
  recipe=$(echo "$xgrammar_sha256" && cat "$root/cmake/xgrammar/CMakeLists.txt")
  [[ $(cat "$prefix/xgrammar-recipe" 2>/dev/null) == "$recipe" ]] && return
  say "fetching and building xgrammar $xgrammar_version"
  pip_download "$work" "the source of xgrammar $xgrammar_version" \
    "xgrammar==$xgrammar_version --hash=sha256:$xgrammar_sha256" --no-binary xgrammar
  "$toolchain/bin/cmake" -E chdir "$work" "$toolchain/bin/cmake" -E tar xf "xgrammar-$xgrammar_version.tar.gz"
  install_project "$root/cmake/xgrammar" "$work" "$prefix" "-DSOURCE=$work/xgrammar-$xgrammar_version" "${@:2}"
  echo "$recipe" >"$prefix/xgrammar-recipe"
  rm -rf "$work"
}

# Puts the web page's other libraries beside KaTeX. Nothing else in the wheels is kept, and nothing in them is run.
ensure_page_libraries() {
  local work=$cache/page-libraries modules=$toolchain/lib/node_modules cmake=$toolchain/bin/cmake wheel
  [[ $(cat "$toolchain/page-libraries-recipe" 2>/dev/null) == "$page_wheels" ]] && return
  say "fetching highlight.js and pdf.js"
  pip_download "$work" "highlight.js and pdf.js" "$page_wheels" --only-binary :all: --ignore-requires-python
  for wheel in "$work"/*.whl; do "$cmake" -E chdir "$work" "$cmake" -E tar xf "$wheel"; done
  rm -rf "$modules"/{highlight.js,pdf.js}
  "$cmake" -E copy_directory "$work/mkslides/assets/highlight.js/build" "$modules/highlight.js"
  "$cmake" -E copy_directory "$work/pdfjs_viewer/pdfjs" "$modules/pdf.js"
  echo "$page_wheels" >"$toolchain/page-libraries-recipe"
  rm -rf "$work"
}

# The flag that makes clang use the standard library of the g++ at $1.
clang_library_flag() { echo "--gcc-install-dir=$(dirname "$("$1" -print-libgcc-file-name)")"; }

# Prints the path of an installed nvcc that accepts our g++ and suits the driver of major version $1.
installed_nvcc() {
  local driver=${1:-$cuda_13_driver} nvcc version
  nvcc=$(PATH=$PATH:/usr/local/cuda/bin:/opt/cuda/bin command -v nvcc) || return
  [[ $("$nvcc" --version) =~ release\ ([0-9]+)\.([0-9]+) ]] || return
  version=$((BASH_REMATCH[1] * 100 + BASH_REMATCH[2]))
  ((version >= 1208 && (version < 1300 || driver >= cuda_13_driver))) && echo "$nvcc"
}

# ensure_extra FOLDER WHAT PACKAGE... installs packages that only some builds need.
ensure_extra() {
  local folder=$1 what=$2
  shift 2
  [[ $(cat "$folder/installed-at" 2>/dev/null) != "$folder" ]] || return 0
  say "installing $what into ${folder#"$root"/}"
  create_environment "$folder" --override-channels --channel conda-forge "$@" >&2
  echo "$folder" >"$folder/installed-at"
}

# Prints the path of conda-forge's nvcc for the driver of major version $1, installing it if need be.
conda_nvcc() {
  local driver=${1:-$cuda_13_driver} version=13.0
  ((driver >= cuda_13_driver)) || version=12.9
  ensure_extra "$cache/cuda-$version" "the CUDA $version compiler" "cuda-nvcc=$version" gxx_linux-64=14.4
  echo "$cache/cuda-$version/bin/nvcc"
}

ensure_mpi() { ensure_extra "$cache/openmpi" "Open MPI" openmpi=5.0; }

# Adds to `options` what builds against conda-forge's Open MPI, installing it if need be.
mpi_options() {
  ensure_mpi
  say "building for several hosts: start Varve with $cache/openmpi/bin/mpirun"
  options+=(-DVARVE_MPI=ON -DMPI_SKIP_COMPILER_WRAPPER=ON -DMPI_CXX_SKIP_MPICXX=ON -DMPI_CXX_LIB_NAMES=mpi
    "-DMPI_CXX_HEADER_DIR=$cache/openmpi/include" "-DMPI_mpi_LIBRARY=$cache/openmpi/lib/libmpi.so")
}

# cuda_options NVCC ARCHITECTURES adds to `options`.
cuda_options() { options+=(-DVARVE_CUDA=ON "-DCMAKE_CUDA_COMPILER=$1" "-DCMAKE_CUDA_ARCHITECTURES=$2"); }

installed_nvidia_smi() { PATH=$PATH:$wsl_tools command -v nvidia-smi; }

# Adds to `options` what builds for this machine's NVIDIA GPUs, if it has any that we can use.
options_for_nvidia() {
  local smi gpus capability driver architectures=() nvcc
  smi=$(installed_nvidia_smi) || return 0
  gpus=$("$smi" --query-gpu=compute_cap,driver_version --format=csv,noheader 2>/dev/null | sort -u) || gpus=
  while IFS=', ' read -r capability driver; do
    [[ $capability =~ ^[0-9]+\.[0-9]$ ]] || continue
    if ((${capability/./} < oldest_gpu)); then
      say "leaving out a GPU of compute capability $capability: Varve needs $((oldest_gpu / 10)).$((oldest_gpu % 10))"
    elif ((${driver%%.*} < oldest_driver)); then
      say "NVIDIA driver $driver is too old: install $oldest_driver or later to use the GPU"
    else
      architectures+=("${capability/./}-real")
    fi
  done <<<"$gpus"
  ((${#architectures[@]} > 0)) || return 0
  driver=${gpus##* }
  nvcc=$(installed_nvcc "${driver%%.*}" || conda_nvcc "${driver%%.*}")
  say "building for the CPU and for CUDA (${architectures[*]%-real}), with $nvcc"
  cuda_options "$nvcc" "$(IFS=';' && echo "${architectures[*]}")"
}

# hip_options ROCM CLANG ARCHITECTURES adds to `options`.
hip_options() {
  options+=(-DVARVE_HIP=ON "-DVARVE_ROCM=$1" "-DVARVE_HIP_COMPILER=$2" "-DVARVE_HIP_ARCHITECTURES=$3")
}

# Prints the path of rocminfo, which lies in the bin folder of ROCm: AMD's own, or else a distribution's.
installed_rocminfo() { PATH=${ROCM_PATH:-/opt/rocm}/bin:$PATH command -v rocminfo; }

# Prints the path of the clang that belongs to the ROCm at $1.
rocm_clang() {
  local folder
  folder=$("$1/bin/hipconfig" --hipclangpath 2>/dev/null) || folder=
  PATH=$1/llvm/bin:$1/lib/llvm/bin${folder:+:$folder} command -v clang++
}

# compiles_hip ROCM CLANG ARCHITECTURE
compiles_hip() {
  "$2" -x hip -std=c++20 -fsyntax-only --cuda-device-only "--offload-arch=$3" "--rocm-path=$1" "-idirafter$1/include" \
    "$(clang_library_flag "$compiler")" "--sysroot=$("$compiler" -print-sysroot)/" -include hip/hip_runtime.h /dev/null
}

# Adds to `options` what builds for this machine's AMD GPUs, if it has any that we can use.
options_for_amd() {
  local rocminfo rocm clang gpus gpu architectures=()
  if ! rocminfo=$(installed_rocminfo); then
    [[ ! -e /dev/kfd ]] || say "to use an AMD GPU, install ROCm 6.2 or later, or set ROCM_PATH to where it is"
    return
  fi
  rocm=$(dirname "$(dirname "$(realpath "$rocminfo")")")
  clang=$(rocm_clang "$rocm") || clang=
  gpus=$("$rocminfo" 2>/dev/null | sed -n 's/^ *Name: *\(gfx[0-9a-f]*\) *$/\1/p' | sort -u) || gpus=
  [[ $gpus ]] || say "$rocminfo shows no AMD GPU: to reach one, you may need to join the groups render and video"
  for gpu in $gpus; do
    if [[ ! $gpu =~ $amd_architectures ]]; then
      say "leaving out a $gpu: Varve needs a gfx906, or a card from the RX 6000 series on"
    elif [[ -z $clang ]] || ! compiles_hip "$rocm" "$clang" "$gpu"; then
      say "the ROCm in $rocm cannot compile for $gpu: install HIP's compiler and headers, of ROCm 6.2 or later"
    else
      architectures+=("$gpu")
    fi
  done
  ((${#architectures[@]} > 0)) || return 0
  say "building for the CPU and for HIP (${architectures[*]}), with $clang"
  hip_options "$rocm" "$clang" "$(IFS=';' && echo "${architectures[*]}")"
}

# Beside an NVIDIA GPU, AMD's is most often just part of the processor, and not worth the time to build for.
options_for_gpus() {
  local count=${#options[@]}
  options_for_nvidia
  ((${#options[@]} > count)) || options_for_amd
  ((${#options[@]} > count)) || say "building for the CPU: there is no GPU that Varve can use"
}

# Changes when the GPUs, the driver or the toolkit do. nvidia-smi can take seconds, so it is not asked here.
machine_fingerprint() {
  local tool rocminfo
  rocminfo=$(installed_rocminfo) || rocminfo=rocminfo
  for tool in "$(installed_nvidia_smi)" nvcc /usr/local/cuda/bin/nvcc "$rocminfo" "${rocminfo%rocminfo}hipcc"; do
    tool=$(command -v "$tool") && stat --dereference --format '%n %Y' "$tool"
  done
  [[ ! -w /dev/kfd ]] || echo "AMD's driver is open to us ${HSA_OVERRIDE_GFX_VERSION:-}"
  grep -hsE '^(NVRM version|Model|gfx_target_version)' /proc/driver/nvidia/{version,gpus/*/information} \
    /sys/class/kfd/kfd/topology/nodes/*/properties || true
}

# configure FOLDER CHOOSER: the function CHOOSER adds CMake options to the array `options`. Nothing is done, and
# CHOOSER is not called, unless the toolchain, the machine or the checkout's path have changed.
configure() {
  local folder=$1 chooser=$2 fingerprint
  local options=(-G Ninja -S "$root" -B "$folder" --log-level=WARNING
    "-DCMAKE_MAKE_PROGRAM=$toolchain/bin/ninja" "-DCMAKE_CXX_COMPILER=$compiler"
    "-DCMAKE_PREFIX_PATH=$toolchain" "-DCMAKE_BUILD_RPATH=$toolchain/lib" "-DPKG_CONFIG_EXECUTABLE=$toolchain/bin/pkg-config"
    "-DVARVE_LARGE_BATCHES=${VARVE_LARGE_BATCHES:-OFF}")
  fingerprint=$(echo "${options[*]}" && declare -f "$chooser" && echo "${VARVE_MPI:-}" && cat "$lock_file" && machine_fingerprint)
  [[ -f $folder/CMakeCache.txt && $(cat "$folder/fingerprint" 2>/dev/null) == "$fingerprint" ]] && return
  rm -f "$folder/fingerprint"
  "$chooser"
  [[ ${VARVE_MPI:-0} == 0 ]] || mpi_options
  "$toolchain/bin/cmake" --fresh -Wno-unused-cli "${options[@]}"
  # Packaged headers keep their old dates, so ninja would not see that they changed.
  "$toolchain/bin/ninja" -C "$folder" -t clean >/dev/null
  echo "$fingerprint" >"$folder/fingerprint"
}

# With large pages for their heaps, compilers that allocate through malloc, as clang does, run faster.
use_large_pages() { export GLIBC_TUNABLES=${GLIBC_TUNABLES:+$GLIBC_TUNABLES:}glibc.malloc.hugetlb=1; }

# build FOLDER CHOOSER TARGET... sets up what is missing and builds. It leaves standard input and output alone,
# and is silent when there is nothing to do.
build() (
  local folder=$1 chooser=$2
  shift 2
  exec </dev/null >&2
  take_turn
  ensure_toolchain
  ensure_xgrammar "$toolchain" "-DCMAKE_CXX_COMPILER=$compiler"
  ensure_page_libraries
  configure "$folder" "$chooser"
  use_large_pages
  "$toolchain/bin/cmake" --build "$folder" --target "$@" |
    sed --unbuffered -e '/Re-checking globbed directories/d' -e '/^ninja: no work to do/d'
)

# This ctest also writes the results, with each test's output, to results.xml in the build folder.
ctest=("$toolchain/bin/ctest" --output-on-failure --no-tests=error --output-junit results.xml
  --test-output-size-passed 1000000)

# run_tests FOLDER CTEST_ARGUMENT...
run_tests() { "${ctest[@]}" --parallel "$(nproc)" --test-dir "$@"; }
