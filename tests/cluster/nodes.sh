# shellcheck shell=bash
# What makes a host a node: containerd, a kubelet, kube-proxy and volumes.

# A user namespace has no cgroups of its own and may not tune the kernel. So resource limits are not enforced.
kubelet_flags=(
    --feature-gates=KubeletInUserNamespace=true --cgroup-driver=cgroupfs --cgroups-per-qos=false --enforce-node-allocatable=
    --fail-swap-on=false --eviction-hard= --image-gc-high-threshold=100 --make-iptables-util-chains=false
    --volume-plugin-dir=/var/lib/flex
)

# start_containerd HOST ARCHIVE...
start_containerd() {
    local host=$1 home=/mnt/hosts/$1 archive
    mkdir -p "$home"/etc/{containerd,cni/net.d}
    cat > "$home/etc/containerd/config.toml" << END
version = 2
[plugins."io.containerd.internal.v1.opt"]
path = "/var/lib/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${pause_image:?}"
disable_apparmor = true
disable_cgroup = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "/mnt/bin"
END
    cat > "$home/etc/cni/net.d/routed.conflist" << END
{
    "cniVersion": "0.4.0",
    "name": "routed",
    "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "$(< "$home/pods")", "routes": [{"dst": "0.0.0.0/0"}]}}]
}
END
    serve "$host" containerd
    wait_until "containerd on $host" on "$host" test -S /run/containerd/containerd.sock
    for archive in "${@:2}"; do
        on "$host" ctr --namespace=k8s.io images import "$archive" > /dev/null
    done
}

start_node() {
    local address
    address=$(< "/mnt/hosts/$1/address")
    serve "$1" kubelet "${kubelet_flags[@]}" --kubeconfig="$KUBECONFIG" --node-ip="$address" \
        --cluster-dns="${control_plane:?}" --cluster-domain=cluster.local
    serve "$1" kube-proxy --kubeconfig="$KUBECONFIG" --bind-address="$address" --proxy-mode=nftables \
        --cluster-cidr=198.19.0.0/16 \
        --conntrack-max-per-core=0 --conntrack-tcp-timeout-close-wait=0 --conntrack-tcp-timeout-established=0
}

# kubeadm leaves this to systemd, which a host here does not have.
start_kubelet_once_joined() {
    (
        until [[ -s /mnt/hosts/$1/var/lib/kubelet/kubeadm-flags.env ]]; do sleep 0.5; done
        serve "$1" kubelet "${kubelet_flags[@]}" --node-ip="$(< "/mnt/hosts/$1/address")" \
            --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
            --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf
    ) &
}

# Nothing provisions or recycles them, so each serves one claim.
add_volumes() {
    local volume
    for volume in "$1"-{1..8}; do
        mkdir -p "/mnt/hosts/$1/var/volumes/$volume"
        cat << END
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: $volume
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  capacity: {storage: 10Gi}
  local: {path: /var/volumes/$volume}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [$1]}]
END
    done | kubectl create -f - > /dev/null
}
