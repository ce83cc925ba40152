#!/bin/sh
# Runs one two-node job on a local cluster of its own, which is removed afterwards.
set -eu
cd "$(dirname "$0")/../.."

GRYVIA_HOME=$(mktemp -d)
export GRYVIA_HOME KUBECONFIG="$GRYVIA_HOME/local/kubeconfig"
unset GRYVIA_NATS_URL
trap remove_cluster EXIT
trap 'exit 130' INT TERM

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

remove_cluster() {
    show gryvia local down
    rm -rf "$GRYVIA_HOME"
}

show gryvia local up
show gryvia list nodes
show gryvia submit --file examples/demo/job.yaml --wait --logs
show gryvia logs demo --replica 1 --tail 1
show gryvia events demo
show gryvia status demo
show gryvia cost --detailed

trap - EXIT
remove_cluster
cat <<'END'

The demo's cluster is gone. To see the same job in the web console, on a cluster that stays:

    . .venv/bin/activate
    gryvia local up
    eval "$(gryvia local env)"
    gryvia submit --file examples/demo/job.yaml
    gryvia console

Ctrl-C ends the console, and `gryvia local down` the cluster.
END
