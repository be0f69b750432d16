# shellcheck shell=bash
# Hosts, each a set of namespaces. Host N is 198.18.0.N, and its Pods are in 198.19.N.0/24.
# Each has one link, to the router, where the link has the host's name. The router has no other.

router=198.18.0.254
host_count=0

# The tests fill the two sets: see tests/tests/e2e/harness/hosts.rs.
start_router() {
    ip link set lo up
    ip address add "$router" dev lo
    echo 1 > /proc/sys/net/ipv4/ip_forward
    nft -f - << 'END'
table ip faults {
    set cut { type ifname; }
    set forbidden { type ifname . ifname; }
    chain between_hosts {
        type filter hook forward priority 0;
        iifname @cut drop
        oifname @cut drop
        iifname . oifname @forbidden ct direction original drop
    }
}
END
}

add_host() {
    local host=$1 home=/mnt/hosts/$1 number=$((++host_count))
    local address=198.18.0.$number pods=198.19.$number.0/24 pid
    mkdir -p "$home"/{etc,run,var/lib,var/log}
    ln -s ../run "$home/var/run"
    cp -a /etc/{alternatives,group,passwd,protocols} "$home/etc"
    touch "$home/etc/resolv.conf"
    echo "127.0.0.1 localhost" > "$home/etc/hosts"
    echo 'PRETTY_NAME="A test host"' > "$home/etc/os-release"
    printf '%032x\n' "$number" > "$home/etc/machine-id"
    echo "$address" > "$home/address"
    echo "$pods" > "$home/pods"

    unshare --net --mount --uts --ipc sleep infinity &
    pid=$!
    echo "$pid" > "$home/pid"
    wait_until "the namespaces of $host" grep -qx sleep "/proc/$pid/comm"

    ip -batch - << END
link add $host up type veth peer name eth0 netns $pid
route add $address dev $host
route add $pods via $address dev $host onlink
END
    on "$host" ip -batch - << END
link set lo up
link set eth0 up
address add $address dev eth0
route add default via $router dev eth0 onlink
END
    on "$host" sh -e << END
hostname $host
echo 1 > /proc/sys/net/ipv4/ip_forward
for folder in etc run var; do mount --bind $home/\$folder /\$folder; done
mount --make-rshared /
END
}
