# shellcheck shell=bash
# Installs and enters the environment that environment.yml describes. Sourced by ./dev.

: "${root:?must name the checkout}"
readonly env_dir=$root/.dev/env
readonly lm_eval_dir=$root/.dev/lm-eval
readonly micromamba_release=2.3.3-0

say() { echo "==> $*" >&2; }

die() {
  echo "dev: $*" >&2
  exit 1
}

# with_lock NAME COMMAND...: the lock is not inherited, so a child that lingers cannot hold it.
with_lock() {
  local name=$1
  shift
  mkdir -p "$root/.dev"
  {
    if ! flock --nonblock 9; then
      say "Waiting for another $name to finish"
      flock 9
    fi
    ("$@") 9>&-
  } 9>"$root/.dev/$name.lock"
}

download() {
  if command -v curl >/dev/null; then
    curl --fail --location --retry 2 --connect-timeout 20 --progress-bar --output "$2" "$1"
  elif command -v wget >/dev/null; then
    wget --tries=3 --timeout=20 --output-document="$2" "$1"
  else
    die "downloading micromamba needs curl or wget"
  fi || die "cannot download $1; install micromamba, mamba or conda, or set DROVER_MICROMAMBA_URL"
}

download_micromamba() {
  local target=$1 published actual
  local releases=https://github.com/mamba-org/micromamba-releases/releases/download
  local url=${DROVER_MICROMAMBA_URL:-$releases/$micromamba_release}/micromamba-linux-64
  say "Downloading micromamba $micromamba_release"
  mkdir -p "$(dirname "$target")"
  download "$url.sha256" "$target.sha256"
  download "$url" "$target.partial"
  published=$(<"$target.sha256")
  actual=$(sha256sum <"$target.partial")
  if [[ ${published:0:64} != "${actual:0:64}" ]]; then
    rm "$target.partial"
    die "$url does not match its published checksum"
  fi
  chmod +x "$target.partial"
  mv "$target.partial" "$target"
}

# Sets `manager` to the package manager's path.
find_package_manager() {
  local name
  if [[ -z ${DROVER_CONDA:-} ]]; then
    # Shell integration often leaves only a function behind, and the path in these variables.
    for name in micromamba mamba "${MAMBA_EXE:-}" conda "${CONDA_EXE:-}"; do
      manager=$(type -P "$name") && return
    done
  elif [[ $DROVER_CONDA != download ]]; then
    manager=$(type -P "$DROVER_CONDA") || die "DROVER_CONDA: cannot run '$DROVER_CONDA'"
    return
  fi
  manager=$root/.dev/micromamba-$micromamba_release/micromamba
  [[ -x $manager ]] || download_micromamba "$manager"
}

environment_hash() { sha256sum <"$root/environment.yml"; }

environment_is_current() {
  [[ -f $env_dir/installed.stamp && $(<"$env_dir/installed.stamp") == "$(environment_hash)" ]]
}

install_environment() {
  # Whoever held the lock before us may have done the work.
  environment_is_current && return
  local manager wanted verb=(env update)
  wanted=$(environment_hash)
  find_package_manager
  [[ $manager == *micromamba ]] && verb=(install)
  say "Installing the toolchain and libraries into .dev/env with ${manager##*/}"
  rm -f "$env_dir/installed.stamp"
  # An empty history makes the folder an environment, so one command creates, resumes and updates.
  mkdir -p "$env_dir/conda-meta"
  touch "$env_dir/conda-meta/history"
  CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
    "$manager" "${verb[@]}" --prefix "$env_dir" --file "$root/environment.yml" >&2 </dev/null ||
    die "the installation did not finish; run the same command again to resume it"
  echo "$wanted" >"$env_dir/installed.stamp"
}

lm_eval_hash() { cat "$root/tools/lm-eval.txt" "$root/environment.yml" | sha256sum; }

lm_eval_is_current() {
  [[ -f $lm_eval_dir/installed.stamp && $(<"$lm_eval_dir/installed.stamp") == "$(lm_eval_hash)" ]]
}

# It has a Python of its own, so that its libraries cannot change those of the tests.
install_lm_eval() {
  lm_eval_is_current && return
  local wanted
  wanted=$(lm_eval_hash)
  say "Installing lm-evaluation-harness from PyPI into .dev/lm-eval"
  rm -rf "$lm_eval_dir"
  python -m venv "$lm_eval_dir/venv"
  "$lm_eval_dir/venv/bin/pip" install --quiet --disable-pip-version-check --compile \
    --requirement "$root/tools/lm-eval.txt" >&2 </dev/null ||
    die "the installation did not finish; run the same command again"
  mkdir "$lm_eval_dir/bin"
  ln -s ../venv/bin/lm_eval "$lm_eval_dir/bin/lm_eval"
  echo "$wanted" >"$lm_eval_dir/installed.stamp"
}

provide_lm_eval() { lm_eval_is_current || with_lock lm-eval-set-up install_lm_eval; }

check_machine() {
  local machine
  machine=$(uname -sm)
  [[ $machine == "Linux x86_64" ]] || die "Drover builds only on Linux x86-64, and this is $machine"
  [[ $root != *[[:space:]]* ]] ||
    die "conda's compilers do not work in a path with spaces: move the checkout out of '$root'"
  command -v flock >/dev/null || die "flock is missing: install util-linux"
}

# Keys hold neither the checkout's path nor file times, so every clone shares one cache.
configure_ccache() {
  local compiler=("$env_dir"/conda-meta/gxx_impl_linux-64-*.json)
  export CCACHE_DIR=${XDG_CACHE_HOME:-$HOME/.cache}/drover/ccache
  export CCACHE_BASEDIR=$root
  export CCACHE_NOHASHDIR=1
  export CCACHE_COMPILERCHECK=string:${compiler[0]##*/}
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
}

# Conda's activation scripts are skipped: they would add compiler flags of their own.
enter_environment() {
  check_machine
  unset CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH \
    LIBRARY_PATH LD_LIBRARY_PATH LD_RUN_PATH CMAKE_PREFIX_PATH CMAKE_TOOLCHAIN_FILE \
    PYTHONPATH PYTHONHOME
  environment_is_current || with_lock set-up install_environment
  export CONDA_PREFIX=$env_dir PYTHONPATH=$root PYTHONNOUSERSITE=1
  export PATH=$env_dir/bin:$lm_eval_dir/bin:$PATH
  configure_ccache
}
