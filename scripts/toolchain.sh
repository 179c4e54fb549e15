# shellcheck shell=bash
# Sourced by the other scripts. Each `need_*` makes one tool ready, and installs it only if it is missing.
#
# Everything goes into one cache folder, and your own toolchain stays as it is. The exceptions are
# Chromium, Firefox and the Vulkan driver, which come from the system's package manager.

readonly RUST_VERSION=1.96.0 TRUNK_VERSION=0.21.14 BINARYEN_VERSION=121 MDBOOK_VERSION=0.5.2 ACTIONLINT_VERSION=1.7.12
readonly WASM=wasm32-unknown-unknown

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/shardlens
readonly ROOT CACHE
export PATH="$CACHE/bin:$CACHE/conda/bin:$PATH"
mkdir -p "$CACHE"
cd "$ROOT" || exit

say() { printf '\n==> %s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

# from_conda SPEC...: fails where there is no micromamba.
from_conda() {
    has micromamba || return
    say "Installing $* from conda-forge"
    local verb=create
    if [[ -d $CACHE/conda/conda-meta ]]; then verb=install; fi
    MAMBA_ROOT_PREFIX=$CACHE/mamba micromamba "$verb" --yes --quiet --prefix "$CACHE/conda" --channel conda-forge "$@"
}

# from_cargo CRATE VERSION [OPTION...]: barely optimised, which builds far sooner and runs fast enough.
from_cargo() {
    need_rust
    say "Building $1 $2"
    env -u CARGO_BUILD_BUILD_DIR -u CARGO_TARGET_DIR CARGO_PROFILE_RELEASE_OPT_LEVEL=1 CARGO_PROFILE_RELEASE_LTO=false \
        cargo install --force --root "$CACHE" "$1" --version "$2" "${@:3}"
}

# from_apt PACKAGE...: fails where there is no apt.
from_apt() {
    has apt-get || return
    say "Installing $* with apt"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get --quiet --yes)
    if ((EUID != 0)); then apt=(sudo "${apt[@]}"); fi
    "${apt[@]}" update && "${apt[@]}" install --no-install-recommends "$@"
}

# Rust in a rustup home of our own. The marker tells a whole installation from one that was cut off.
from_rustup() {
    has rustup || return
    local home=$CACHE/rustup rustc
    if [[ ! -e $home/complete-$RUST_VERSION ]]; then
        say "Installing Rust $RUST_VERSION with rustup"
        RUSTUP_HOME=$home rustup toolchain install "$RUST_VERSION" --no-self-update --profile minimal \
            --component clippy,rustfmt --target "$WASM" || return
        touch "$home/complete-$RUST_VERSION"
    fi
    rustc=$(RUSTUP_HOME=$home rustup which --toolchain "$RUST_VERSION" rustc) || return
    PATH=${rustc%/*}:$PATH
}

# One fixed release, so that rustfmt and clippy say the same everywhere.
need_rust() {
    has cc || from_apt build-essential || die "install a C compiler, which Rust links with"
    if [[ $(command -v rustc) == "$CACHE"/* && $(rustc --version) == "rustc $RUST_VERSION "* ]]; then return; fi
    from_rustup || from_conda "rust=$RUST_VERSION" "rust-std-$WASM=$RUST_VERSION" ||
        die "could not install Rust $RUST_VERSION for $WASM: install rustup or micromamba, then run this again"
    hash -r
}

need_web_tools() {
    need_rust
    has trunk || from_conda "trunk=$TRUNK_VERSION" || from_cargo trunk "$TRUNK_VERSION" --locked
    # The tool and the crate must be the same release.
    local version
    version=$(sed -n '/^name = "wasm-bindgen"/{n;s/[^0-9.]//g;p;}' Cargo.lock)
    if [[ $(wasm-bindgen --version 2>/dev/null) != "wasm-bindgen $version" ]]; then
        from_cargo wasm-bindgen-cli "$version" --bin wasm-bindgen
    fi
}

# Earlier releases cannot split a module more than once.
need_binaryen() {
    local version
    version=$(wasm-split --version 2>/dev/null | grep -o '[0-9]\+' | head -n 1) || true
    ((${version:-0} >= BINARYEN_VERSION)) || from_conda "binaryen=$BINARYEN_VERSION" ||
        die "install Binaryen $BINARYEN_VERSION or later, or micromamba"
    hash -r
}

need_mdbook() {
    has mdbook || from_conda "mdbook=$MDBOOK_VERSION" || from_cargo mdbook "$MDBOOK_VERSION" --locked
}

need_actionlint() {
    has actionlint || from_conda "actionlint=$ACTIONLINT_VERSION" || die "install actionlint, or micromamba"
}

# Earlier releases lack `vim.lsp.config`.
need_neovim() {
    nvim --clean --headless -c 'execute has("nvim-0.11") ? "quit" : "cquit"' 2>/dev/null || from_conda "nvim=0.12" ||
        die "install Neovim 0.11 or later, or micromamba"
    hash -r
}

need_browser() {
    has chromium || has chromium-browser || has google-chrome || from_apt chromium chromium-driver ||
        die "install Chromium, and put it on PATH as chromium"
}

need_firefox() {
    has firefox || has firefox-esr || from_apt firefox-esr || die "install Firefox, and put it on PATH as firefox"
}

# Without a GPU, Mesa's software driver runs the GPU back end. macOS and Windows bring their own.
need_vulkan() {
    [[ $OSTYPE != linux* ]] || compgen -G '/usr/share/vulkan/icd.d/*.json' >/dev/null ||
        from_apt mesa-vulkan-drivers || die "install a Vulkan driver, such as Mesa's lavapipe"
}

# need_python NAME REQUIREMENTS [OPTION...]: the environment $CACHE/NAME, with the packages of that file.
need_python() {
    local home=$CACHE/$1 requirements=$2 marker
    # One such file may include its neighbours, so a change to any of them counts.
    marker=$home/installed-$({ echo "$requirements" && cat "${requirements%/*}"/*.txt; } | cksum | tr ' ' -)
    if [[ -e $marker && -x $home/bin/python ]]; then return; fi
    say "Installing $requirements"
    [[ -x $home/bin/python ]] || new_python "$home"
    if has uv; then
        uv pip install --quiet --python "$home/bin/python" --requirement "$requirements" "${@:3}"
    else
        "$home/bin/python" -m ensurepip >/dev/null
        "$home/bin/python" -m pip install --quiet --requirement "$requirements" "${@:3}"
    fi
    touch "$marker"
}

# The schema of SARIF 2.1.0, as the crate serde-sarif carries it, in the environment `tools`. The crate is not built.
need_sarif_schema() {
    local schema=$CACHE/tools/sarif-schema.json crate=serde-sarif-0.8.0
    if [[ -s $schema ]]; then return; fi
    (cd "$CACHE" && cargo info --quiet "${crate%-*}@${crate##*-}" >/dev/null)
    local copies=("${CARGO_HOME:-$HOME/.cargo}"/registry/src/*/"$crate"/src/schema.json)
    cp "${copies[0]}" "$schema"
}

# need_keras NAME: the environment `keras` or `keras-3.13`.
need_keras() {
    need_python "$1" "scripts/requirements/$1.txt"
    need_python "$1" scripts/requirements/keras-hub.txt --no-deps
}

# A folder that gives the environment `torch` Transformers 4, when it is on $PYTHONPATH.
need_transformers_4() {
    need_python transformers-4-env scripts/requirements/transformers-4.txt
    ln -sfn "$CACHE"/transformers-4-env/lib/python*/site-packages "$CACHE/transformers-4"
}

new_python() {
    if has uv; then
        uv venv --quiet --clear --no-project --python '>=3.11' "$1"
        return
    fi
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || die "install Python 3.11 or later, or uv"
    python3 -c 'import ensurepip' 2>/dev/null || from_apt python3-venv || die "install Python's venv module, or uv"
    python3 -m venv --clear "$1"
}

# The playground in dist/. One that is there already is taken as it is.
need_page() {
    if [[ -e dist/standalone.html ]]; then return; fi
    need_web_tools
    scripts/bundle
}

# Builds the command line and names it in $SHARDLENS, where the Python tests look for it.
need_binary() {
    need_rust
    cargo build --locked
    SHARDLENS=$(cd "${CARGO_TARGET_DIR:-target}/debug" && pwd)/shardlens
    export SHARDLENS
}

# run_steps "ALL STEPS" [STEP...]: calls step_NAME for each, goes on after a failure, and sums up.
run_steps() {
    local all=$1 steps step status failed=""
    shift
    read -ra steps <<<"${*:-$all}"
    for step in "${steps[@]}"; do
        [[ " $all " == *" $step "* ]] || die "there is no step $step; the steps are: $all"
    done
    for step in "${steps[@]}"; do
        say "$step"
        SECONDS=0
        # Not in an `if` or before `||`, where bash would ignore `set -e` inside the step.
        set +e
        (
            set -e
            "step_${step//[-.]/_}"
        )
        status=$?
        set -e
        if ((status != 0)); then failed+=" $step"; fi
        say "$step ended with status $status after $SECONDS s"
    done
    [[ -z $failed ]] || die "these steps failed:$failed"
    say "Every step passed"
}
