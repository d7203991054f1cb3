#!/usr/bin/env bash
# The project's one script. Each command installs what it lacks, and says so.
set -euo pipefail
cd "$(dirname "$0")"

tools=${SCHEMA_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/schema-tools}
target=${CARGO_TARGET_DIR:-target}

say() { echo "x: $*" >&2; }
has() { command -v "$1" >/dev/null; }

debian() {
    has apt-get || { say "install these with your package manager, then run this again: $*"; exit 1; }
    say "installing $* with apt-get"
    local sudo=(); [ "$(id -u)" = 0 ] || sudo=(sudo)
    "${sudo[@]}" apt-get update -qq
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@" >/dev/null
}

# conda FOLDER SPEC: installs one conda-forge package in a folder of its own, once.
conda() {
    [ -e "$tools/$1/.installed" ] && return
    say "installing $2 from conda-forge in $tools/$1"
    rm -rf "${tools:?}/$1"
    micromamba create -y -q -p "$tools/$1" -c conda-forge "$2" >&2
    touch "$tools/$1/.installed"
}

# has_packages FOLDER PACKAGES...: whether just these were installed in that folder.
has_packages() { [ "$(cat "$tools/$1/.installed" 2>/dev/null)" = "${*:2}" ]; }

prepare_build() {
    has cargo || { say "install Rust from https://rustup.rs, then run this again"; exit 1; }
    has c++ || debian g++
    if [ "$(uname)" = Linux ] && [ -z "${LIBCLANG_PATH:-}" ]; then
        compgen -G '/usr/lib*/llvm*/lib/libclang.so' >/dev/null || compgen -G '/usr/lib*/libclang.so' >/dev/null ||
            debian libclang-dev
    fi
    if has micromamba; then
        conda rocksdb rocksdb=11.8.1
        export ROCKSDB_LIB_DIR=$tools/rocksdb/lib SNAPPY_LIB_DIR=$tools/rocksdb/lib
        local link="-C link-arg=-Wl,-rpath,$ROCKSDB_LIB_DIR"
        export RUSTFLAGS="${RUSTFLAGS:-} $link" RUSTDOCFLAGS="${RUSTDOCFLAGS:-} $link"
    else
        say "no micromamba: the first build compiles RocksDB, which takes about 11 minutes on two cores"
    fi
}

prepare_servers() {
    if has micromamba; then
        conda rabbitmq rabbitmq-server=4.2.5
        export SCHEMA_RABBITMQ_BIN=$tools/rabbitmq/bin
    else
        [ -e /usr/lib/rabbitmq/bin/rabbitmq-server ] || debian rabbitmq-server
        export SCHEMA_RABBITMQ_BIN=/usr/lib/rabbitmq/bin
    fi
    local packages=(alembic 'couchbase>=4,<5' django 'dvc>=3,<4')
    if ! has_packages python "${packages[@]}"; then
        python3 -c 'import ensurepip' 2>/dev/null || debian python3-venv
        say "installing ${packages[*]} from PyPI in $tools/python"
        python3 -m venv --clear "$tools/python"
        "$tools/python/bin/pip" install -q --disable-pip-version-check "${packages[@]}" >&2
        echo "${packages[*]}" >"$tools/python/.installed"
    fi
    export SCHEMA_PYTHON=$tools/python/bin/python
}

prepare_drizzle() {
    if [[ $(node --version 2>/dev/null) != v26.* ]]; then
        has micromamba || { say "install Node.js 26, then run this again"; exit 1; }
        conda node nodejs=26
        PATH=$tools/node/bin:$PATH
    fi
    local packages=(@libsql/client drizzle-kit drizzle-orm)
    if ! has_packages drizzle "${packages[@]}"; then
        say "installing ${packages[*]} from npm in $tools/drizzle"
        rm -rf "$tools/drizzle"
        npm install --loglevel error --no-audit --no-fund --ignore-scripts --prefix "$tools/drizzle" "${packages[@]}" >&2
        echo "${packages[*]}" >"$tools/drizzle/.installed"
    fi
    SCHEMA_NODE=$(command -v node)
    export SCHEMA_NODE SCHEMA_DRIZZLE=$tools/drizzle
}

prepare_tests() {
    has sqlite3 || debian sqlite3
    has strace || debian strace
    has python3 || debian python3
    has git || debian git
    has prlimit || debian util-linux
    prepare_servers
    prepare_drizzle
    if has micromamba && [ "$(uname -sm)" = "Linux x86_64" ]; then
        # The oldest build there that capture supports.
        conda sqlite sqlite=3.32.3
        export SCHEMA_OLD_SQLITE=$tools/sqlite/lib/libsqlite3.so
    fi
}

# run_ignored VARIABLE NAME: runs the ignored tests that have NAME in theirs, if VARIABLE is set.
run_ignored() {
    if [ -n "${!1:-}" ]; then
        cargo test "${all[@]}" --tests -- --ignored "$2"
    else
        say "the $2 tests stay ignored, since $1 is not set"
    fi
}

command=${1:-help}
shift || true
case $command in
cargo)
    prepare_build
    exec cargo "$@"
    ;;
demo)
    prepare_build
    cargo build --package schema-tests --example ledger --example fleet
    "$target/debug/examples/ledger"
    "$target/debug/examples/fleet"
    ;;
test)
    prepare_build
    prepare_tests
    # One choice of packages and features for both, so that nothing is compiled twice.
    all=(--workspace --exclude schema-bench --all-features)
    cargo test "${all[@]}" "$@"
    cargo build "${all[@]}" --examples
    "$target/debug/examples/ledger"
    "$target/debug/examples/fleet"
    "$target/debug/examples/jobs" rocksdb
    "$target/debug/examples/jobs" sqlite
    # These are marked as ignored, since each needs a file that not every machine has.
    run_ignored SCHEMA_OLD_SQLITE oldest_sqlite
    run_ignored CHINOOK_DB real_chinook
    ;;
soak)
    # Three hundred agents run in one process.
    [ "$(ulimit -n)" -ge 8192 ] || ulimit -n 8192
    SCHEMA_LONG=1 exec ./x test "$@"
    ;;
bench)
    prepare_build
    prepare_servers
    cargo build --release --package schema-bench --package schema-cdc --package schema-rocks --features schema-rocks/cli
    cargo build --release --manifest-path tests/peers/Cargo.toml --target-dir "$target" --bin rockbound-bench
    exec "$target/release/schema-bench" "$@"
    ;;
*)
    echo "usage: ./x demo | test [ARGS] | soak [ARGS] | bench [ARGS] | cargo ARGS" >&2
    exit 2
    ;;
esac
