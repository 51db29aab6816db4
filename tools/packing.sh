# shellcheck shell=bash
# What packing an archive takes on either system. Source it after tools/toolchain.sh, and set `folder` to the build folder.

# These packages are compiled in, so no file of the archive leads to them.
compiled_in_packages=(cli11 katex libboost-headers nlohmann_json tomlplusplus)

setting() { sed -n "s/^$1:[A-Z]*=//p" "${folder:?}/CMakeCache.txt"; }

# stage_archive SYSTEM installs the programs into `tree`, a folder called `name` inside `stage`.
stage_archive() {
  take_turn
  name=varve-$(setting CMAKE_PROJECT_VERSION)-$1-x86_64
  stage=$folder/package
  tree=$stage/$name
  licences=$tree/share/licenses
  rm -rf "$stage"
  trap 'rm -rf "$stage"' EXIT
  umask 022
  say "packing $name"
  "${toolchain:?}/bin/cmake" --install "$folder" --prefix "$tree" --component programs --strip >/dev/null
}

# field RECORD KEY reads from a package's record in conda-meta.
field() { sed -n "s/^    \"$2\": \"\(.*\)\",\?$/\1/p" "$1"; }

record_of() { grep -lx "    \"name\": \"$1\"," "$toolchain"/conda-meta/*.json; }

# Prints the folder of a package's licence texts, which stay in micromamba's cache.
texts_of() {
  local texts
  texts=$(field "$1" extracted_package_dir)/info/licenses
  [[ -d $texts ]] || die "the licence of $(field "$1" name) is gone from micromamba's cache" \
    "remove $toolchain and try again, which fetches it anew"
  echo "$texts"
}

# add_licence RECORD
add_licence() {
  local name licence texts
  name=$(field "$1" name)
  licence=$(field "$1" license)
  mkdir "$licences/$name"
  if [[ $licence == *GCC-exception* ]]; then
    # GCC's packages have the exception, but not the licence that it amends.
    texts=$(texts_of "$(record_of ld_impl_linux-64)")
    cp "$texts/COPYING3" "$toolchain/share/licenses/gcc-libs/RUNTIME.LIBRARY.EXCEPTION" "$licences/$name"
  else
    texts=$(texts_of "$1")
    cp -r "$texts/." "$licences/$name"
    # PCRE2's text only points to this one.
    [[ $name != pcre2 ]] || cp "$toolchain/share/doc/pcre2/LICENCE.md" "$licences/$name"
  fi
  echo "$name $(field "$1" version), build $(field "$1" build) of conda-forge: $licence"
}

# Prints the records of the GPU makers' libraries of mathematics, which are compiled into the kernels.
device_library_records() {
  [[ $(setting VARVE_CUDA) == ON || $(setting VARVE_HIP) == ON ]] || return 0
  grep -lsE '/(libdevice\.10|ocml)\.bc"' {"$(dirname "$(setting CMAKE_CUDA_COMPILER)")/..","$(setting VARVE_ROCM)"}/conda-meta/*.json || true
}

# add_common_licences RECORDS adds the licences of those packages, one a line, and of what is in every archive. It
# prints a line for each.
add_common_licences() {
  local records=$1 package record
  for package in "${compiled_in_packages[@]}"; do records+=$'\n'$(record_of "$package"); done
  for record in $(device_library_records); do records+=$'\n'$record; done
  while read -r record; do add_licence "$record"; done < <(sort -u <<<"$records")
  cp -r "$toolchain/share/licenses/xgrammar" "$licences"
  echo "xgrammar ${xgrammar_version:?}, with the changes of cmake/xgrammar: Apache-2.0, with picojson (BSD-2-Clause) and DLPack (Apache-2.0)"
  local modules=$toolchain/lib/node_modules
  mkdir "$licences"/{highlight.js,pdf.js}
  cp "$modules/highlight.js/LICENSE" "$licences/highlight.js"
  echo "highlight.js $(sed -n 's/^ *"version": "\(.*\)",$/\1/p' "$modules/highlight.js/package.json"): BSD-3-Clause"
  cp "$modules"/pdf.js/{LICENSE,web/wasm/LICENSE_*{JBIG2,OPENJPEG}} "$licences/pdf.js"
  cp "$modules/pdf.js/web/cmaps/LICENSE" "$licences/pdf.js/LICENSE_CMAPS"
  echo "pdf.js $(cat "$modules/pdf.js/VERSION"): Apache-2.0, with Adobe's CMaps and PDFium's JBIG2 decoder (BSD-3-Clause), OpenJPEG (BSD-2-Clause) and core-js (MIT)"
}
