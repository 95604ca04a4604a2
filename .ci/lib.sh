# Shared by the CI scripts. Source it from the repository root.
set -euo pipefail

TAPROOM_BIN=${TAPROOM_BIN:-$PWD/target/debug/taproom}
export TAPROOM_BIN
SHARED=${SHARED:-../shared}
CONSTRAINTS=$PWD/.ci/constraints.txt
SCRATCH=$(mktemp -d)
SERVER_PID=
trap 'stop_server; rm -rf "$SCRATCH"' EXIT

# Installs those of the named Debian packages that are missing.
apt_install() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# Activates the scripts' virtual environment and installs the named packages in it.
python_env() {
    [ -d target/venv ] || python3 -m venv target/venv
    source target/venv/bin/activate
    pip install --quiet --disable-pip-version-check --constraint "$CONSTRAINTS" "$@"
}

# Serves $SCRATCH/data on free ports, and sets TAPROOM_URL and KV_URL once it is ready.
start_server() {
    : >"$SCRATCH/server.out"
    "$TAPROOM_BIN" serve --data "$SCRATCH/data" --http 127.0.0.1:0 --kv 127.0.0.1:0 "$@" \
        >>"$SCRATCH/server.out" &
    SERVER_PID=$!
    for _ in $(seq 600); do
        TAPROOM_URL=$(sed -n 's/^HTTP on //p' "$SCRATCH/server.out")
        KV_URL=$(sed -n 's/^KV on //p' "$SCRATCH/server.out")
        export TAPROOM_URL KV_URL
        [ -n "$TAPROOM_URL" ] && [ -n "$KV_URL" ] && return
        kill -0 "$SERVER_PID" || break
        sleep 0.1
    done
    echo "the server did not start" >&2
    return 1
}

stop_server() {
    [ -n "$SERVER_PID" ] || return 0
    local pid=$SERVER_PID
    SERVER_PID=
    kill "$pid"
    wait "$pid"
}
