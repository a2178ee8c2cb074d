# shellcheck shell=bash
# Installing the SDKs as their users would, for the tests and the benchmark. It needs lib.sh.

# Puts a new enough Node on the PATH. Debian 12's is too old, so the other is conda-forge's.
install_node() {
    local own
    own=$(target_dir)/node
    node -e 'process.exit(+(parseInt(process.versions.node) < 20))' 2>/dev/null && has npm && return
    PATH=$own/bin:$PATH
    install_from_conda node npm "nodejs 24.*"
}

# Runs a command unless it has succeeded since the files last changed: unless_done STAMP FILE... -- COMMAND...
unless_done() {
    local stamp=$1 files=() sum
    while shift && [[ $1 != -- ]]; do files+=("$1"); done
    sum=$(cat "${files[@]}" | sha256sum)
    [[ $(cat "$stamp" 2>/dev/null) == "$sum" ]] && return
    "${@:2}"
    echo "$sum" >"$stamp"
}

install_python_packages() {
    say "Installing the Python packages of the tests"
    /usr/bin/python3 -m venv --clear "$GLAC_TEST_CLIENTS/python"
    "$GLAC_TEST_CLIENTS/python/bin/pip" install --quiet --no-compile "${@/#/--requirement=}"
}

# Builds the wheel and the tarball, and installs them outside the checkout, in GLAC_TEST_CLIENTS.
install_clients() {
    install_packages python3-pip-whl python3-venv
    install_node
    # One for each checkout.
    GLAC_TEST_CLIENTS=${XDG_CACHE_HOME:-$HOME/.cache}/glac-tests/$(sha256sum <<<"$REPO" | cut -c-12)
    export GLAC_TEST_CLIENTS
    mkdir -p "$GLAC_TEST_CLIENTS"

    local python=$GLAC_TEST_CLIENTS/python wheels=$GLAC_TEST_CLIENTS/wheels
    local lists=("$REPO"/{sdk/python/requirements-dev.txt,crates/glac/tests/clients/requirements.txt})
    unless_done "$python/.done" "${lists[@]}" -- install_python_packages "${lists[@]}"
    rm -rf "$wheels"
    "$python/bin/python" -m build --no-isolation --outdir "$wheels" "$REPO/sdk/python" >/dev/null
    "$python/bin/pip" install --quiet --force-reinstall --no-deps "$wheels"/*.whl

    unless_done "$REPO/node_modules/.done" "$REPO/package-lock.json" -- \
        npm ci --prefix "$REPO" --ignore-scripts --no-audit --no-fund --loglevel error
    "$REPO/sdk/typescript/scripts/make-test-project" "$GLAC_TEST_CLIENTS/node"
}

install_e2b_release() {
    say "Installing the $(basename "$1") of E2B's SDKs that are tested"
    /usr/bin/python3 -m venv --clear --without-pip "$2"
    "$GLAC_TEST_CLIENTS/python/bin/pip" --python "$2/bin/python" install --quiet --requirement="$1/requirements.txt"
    cp "$1/package.json" "$2"
    npm install --prefix "$2" --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel error
}

# Puts E2B's SDKs beside those, with the Node that the newest needs.
install_e2b() {
    local tests=$REPO/crates/glac/tests/clients/e2b release own
    install_from_conda node npm "nodejs 24.*"
    ln -sf "$(target_dir)/node/bin/node" "$GLAC_TEST_CLIENTS/e2b-node"
    for release in newest older; do
        own=$GLAC_TEST_CLIENTS/e2b-$release
        unless_done "$own/.done" "$tests/$release"/* -- install_e2b_release "$tests/$release" "$own"
        cp "$tests"/*.js "$own"
    done
}
