# shellcheck shell=bash
# Images made of local programs, under the names of the official ones that they stand in for.

# add_programs ROOT PROGRAM...
# One that is named PROGRAM@VERSION loses that ending.
add_programs() {
    local root=$1 program
    mkdir -p "$root/usr/local/bin"
    for program in "${@:2}"; do
        ln "/mnt/bin/$program" "$root/usr/local/bin/${program%@*}"
        # ldd fails on a static program, and does not name the loader of one that has no libraries.
        { ldd "/mnt/bin/$program" 2> /dev/null || true; echo /lib64/ld-linux-x86-64.so.2; } |
            grep -o '/[^ ]*' | sort -u | xargs cp --dereference --parents -t "$root"
    done
}

# pack GROUP NAME USER ENTRYPOINT PROGRAM...
# Writes an archive, in the format of `docker save`, to the group's folder. NAME may be several, with spaces between them.
# ENTRYPOINT is a JSON list.
pack() {
    local name=$2 user=$3 entrypoint=$4 work digest
    work=$(mktemp -d)
    add_programs "$work/root" "${@:5}"
    if [[ $5 == busybox ]]; then
        chroot "$work/root" /usr/local/bin/busybox --install -s /usr/local/bin
    fi
    cp --parents /etc/protocols "$work/root"
    # As in its real base. No HTTP client is built without them.
    if [[ $5 == troupe ]]; then
        cp --parents /etc/ssl/certs/ca-certificates.crt "$work/root"
    fi
    install -d -m 1777 "$work/root/tmp"
    tar -c -f "$work/layer.tar" -C "$work/root" .
    digest=$(openssl dgst -sha256 -r "$work/layer.tar")
    cat > "$work/config.json" << END
{
    "os": "linux", "architecture": "amd64",
    "config": {"User": "$user", "Entrypoint": $entrypoint, "Env": ["PATH=/usr/local/bin"]},
    "rootfs": {"type": "layers", "diff_ids": ["sha256:${digest%% *}"]}
}
END
    echo "[{\"RepoTags\": [\"${name// /\",\"}\"], \"Config\": \"config.json\", \"Layers\": [\"layer.tar\"]}]" > "$work/manifest.json"
    mkdir -p "/mnt/images/$1"
    tar -c -f "/mnt/images/$1/${name//[\/: ]/-}.tar" -C "$work" manifest.json config.json layer.tar
    rm -r "$work"
}

pause_image=localhost/pause:local

pack_images() {
    local program registry=registry.k8s.io tunnel=registry.k8s.io/kas-network-proxy
    pack common "$pause_image" 65535 '["sleep", "inf"]' busybox
    pack common docker.io/library/busybox:1.35 0 '[]' busybox
    pack nodes docker.io/library/troupe:e2e 65532:65532 '["troupe"]' troupe
    pack nodes docker.io/library/cronjob:e2e 65532:65532 '["cronjob"]' cronjob
    pack nodes docker.io/prom/prometheus:v2.42.0 65534 '["prometheus"]' prometheus
    for program in kube-apiserver kube-controller-manager kube-scheduler; do
        pack nodes "$registry/$program:v1.33.4" 0 '[]' "$program@1.33.4"
        pack nodes "$registry/$program:v1.34.3" 0 '[]' "$program"
    done
    pack workers localhost/kubectl:local 0 '[]' busybox kubectl

    # The tags are those that Troupe asks for, but each of these programs is here in one version.
    pack nodes "$registry/etcd:3.5.21-0 $registry/etcd:3.4.16-0 $registry/etcd:3.4.16-1" 0 '[]' etcd etcdctl
    cp "$(command -v nft)" /mnt/bin
    pack workers "$registry/kube-proxy:v1.33.4 $registry/kube-proxy:v1.34.3" 0 '[]' kube-proxy nft
    pack workers "$registry/coredns/coredns:v1.12.0 $registry/coredns/coredns:v1.12.1" 0 '["coredns"]' coredns
    if [[ -e /mnt/bin/proxy-server ]]; then
        pack nodes "$tunnel/proxy-server:v0.33.0 $tunnel/proxy-server:v0.34.0" 0 '["proxy-server"]' proxy-server
        pack workers "$tunnel/proxy-agent:v0.33.0 $tunnel/proxy-agent:v0.34.0" 0 '["proxy-agent"]' proxy-agent
    fi
}
