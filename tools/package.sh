#!/usr/bin/env bash
# Packs a finished build into BUILD_FOLDER/varve-VERSION-linux-x86_64.tar.gz, and prints that path:
#   tools/package.sh BUILD_FOLDER
set -euo pipefail

root=$(dirname "$(dirname "$(realpath "$0")")")
# shellcheck source=tools/toolchain.sh
source "$root/tools/toolchain.sh"
# shellcheck source=tools/packing.sh
source "$root/tools/packing.sh"

[[ $# == 1 && -x $1/bin/varve ]] || die "tools/package.sh needs a folder that Varve has been built in" "run ./run package"
folder=$(realpath "$1")

records_in_use() {
  local library
  for library in "$tree"/lib/varve/*; do
    grep -lF "\"lib/${library##*/}\"" "$toolchain"/conda-meta/*.json ||
      die "${library##*/} is not from the toolchain, so its licence is unknown" "pack a build that ./run made"
  done
}

stage_archive linux
# GCC's libraries come with their debugging data, which is most of their size.
find "$tree/lib/varve" -type f \( -name 'libstdc++*' -o -name 'libgcc_s*' \) -exec "$(setting CMAKE_STRIP)" {} +
# The stub says why ICU's data can go.
find "$tree/lib/varve" -type f -name 'libicudata.so.78*' -exec "$compiler" -std=c++20 -shared -nostdlib -fPIC \
  -Wl,-soname,libicudata.so.78 "$root/packaging/icu_stub_data.cpp" -o {} \;
records=$(records_in_use)
add_common_licences "$records" >"$licences/CONTENTS"
tar --create --gzip --sort=name --owner=0 --group=0 --file "$stage/archive" --directory "$stage" "$name"
mv "$stage/archive" "$folder/$name.tar.gz"
echo "$folder/$name.tar.gz"
