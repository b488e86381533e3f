# shellcheck shell=bash
# Source this from bash. It installs whatever is missing to build and run tickgraph, then exports the environment.
#
#   TICKGRAPH_SETUP=conda|system   where things come from (default: conda if micromamba is on the PATH)
#   TICKGRAPH_TOOLS=DIR            where they are kept (default: ~/.cache/tickgraph-tools)
#
# The installing is done by scripts/install-tools, in a process of its own, so that a failure cannot end your shell.

_tickgraph_setup() {
    local root route tools lib_dir
    root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")/.." && pwd) || return
    tools=${TICKGRAPH_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/tickgraph-tools}
    [[ $tools == /* ]] || tools=$PWD/$tools

    route=${TICKGRAPH_SETUP:-}
    if [[ -z $route ]]; then
        route=system
        if command -v micromamba >/dev/null; then route=conda; fi
    fi

    # rustup's installer leaves cargo off the PATH until the next login.
    if ! command -v cargo >/dev/null && [[ -x ${CARGO_HOME:-$HOME/.cargo}/bin/cargo ]]; then
        export PATH=${CARGO_HOME:-$HOME/.cargo}/bin:$PATH
    fi

    lib_dir=$("$root/scripts/install-tools" "$route" "$tools") || return
    export SHADERC_LIB_DIR=$lib_dir

    # The Python with which tests read saved files back.
    if [[ -f $tools/readers/installed ]]; then export TICKGRAPH_TEST_PYTHON=$tools/readers/bin/python; fi

    # Test binaries and doctests of most crates carry no rpath, so they get a directory of the few libraries they need.
    local runtime=$tools/conda/runtime search=":${LD_LIBRARY_PATH:-}:"
    search=${search//":$runtime:"/:}
    search=${search#:}
    search=${search%:}
    if [[ $route == conda ]]; then search=$runtime${search:+:$search}; fi
    if [[ -n $search ]]; then export LD_LIBRARY_PATH=$search; else unset LD_LIBRARY_PATH; fi
}

_tickgraph_setup
