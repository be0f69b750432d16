#!/bin/sh
# Fills `troupe demo --empty` with a fleet as OpenYurt v1.6.1 leaves it, for docs/tutorial-openyurt.md.
set -eu
cd "$(dirname "$0")"

# It has the names of a real OpenYurt's objects, so it must not run against a real cluster.
if [ "$(kubectl config current-context)" != sandbox ]; then
    echo "KUBECONFIG must name the kubeconfig of troupe demo" >&2
    exit 1
fi

{
    kubectl create -f sites.yaml -f yurt-manager.yaml
    kubectl -n kube-system rollout status deployment/yurt-manager --timeout=2m
    uid=$(kubectl apply -f daemon.yaml -o jsonpath='{.metadata.uid}')
    sed "s/DAEMON_UID/$uid/" workloads.yaml | kubectl create -f -
    kubectl wait deployments -l app=web --for=jsonpath='{.status.availableReplicas}'=2 --timeout=2m
} > /dev/null
echo "The daemon web runs in beijing and hangzhou."
