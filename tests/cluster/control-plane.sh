# shellcheck shell=bash
# The cluster's own control plane and DNS, as processes on the first host. Everything calls it as the administrator.

control_plane=198.18.0.1
state=/mnt/hosts/control-plane
export KUBECONFIG=$state/kubeconfig

start_api_server() {
    local token
    token=$(openssl rand -hex 24)
    echo "$token,tester,tester,system:masters" > "$state/tokens"
    openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 | openssl ec -out "$state/accounts.key" 2> /dev/null
    cat > "$KUBECONFIG" << END
apiVersion: v1
kind: Config
current-context: e2e
contexts:
  - name: e2e
    context: {cluster: e2e, user: tester}
clusters:
  - name: e2e
    cluster: {server: "https://$control_plane:6443", certificate-authority: $state/apiserver.crt}
users:
  - name: tester
    user: {token: "$token"}
END
    serve control-plane etcd --data-dir="$state/etcd" --logger=zap
    # This host has no kube-proxy, so the API server picks the endpoints of a webhook's Service itself.
    serve control-plane kube-apiserver --enable-aggregator-routing \
        --advertise-address="$control_plane" --cert-dir="$state" --etcd-servers=http://127.0.0.1:2379 \
        --authorization-mode=RBAC --token-auth-file="$state/tokens" \
        --enable-admission-plugins=OwnerReferencesPermissionEnforcement \
        --kubelet-preferred-address-types=InternalIP --service-cluster-ip-range=198.18.128.0/24 \
        --service-account-issuer=https://kubernetes.default.svc \
        --service-account-key-file="$state/accounts.key" --service-account-signing-key-file="$state/accounts.key"
}

start_controllers() {
    local common=(--kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0)
    wait_until "the API server" kubectl get --raw=/readyz
    serve control-plane kube-scheduler "${common[@]}"
    serve control-plane kube-controller-manager "${common[@]}" --flex-volume-plugin-dir="$state/flex" \
        --root-ca-file="$state/apiserver.crt" --service-account-private-key-file="$state/accounts.key"
    cat > "$state/Corefile" << END
. {
    kubernetes cluster.local {
        kubeconfig $KUBECONFIG e2e
    }
}
END
    serve control-plane coredns -conf "$state/Corefile"
    kubectl create -f - > /dev/null << 'END'
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: kubernetes.io/no-provisioner
volumeBindingMode: WaitForFirstConsumer
END
}
