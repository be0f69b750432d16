# shellcheck shell=bash
# Starting servers, and waiting for them. Nothing stops one: they all end with process 1.

# on HOST COMMAND...
on() {
    nsenter --target "$(< "/mnt/hosts/$1/pid")" --net --mount --uts --ipc "${@:2}"
}

# serve HOST PROGRAM ARGUMENT...
serve() {
    on "$@" &> "/mnt/logs/$1.$2" &
}

# wait_until WHAT COMMAND...
wait_until() {
    local deadline=$((SECONDS + 180))
    until "${@:2}" &> /mnt/logs/last-check; do
        if ((SECONDS > deadline)); then
            tail -n 15 /mnt/logs/* >&2
            echo "Gave up waiting for $1." >&2
            exit 1
        fi
        sleep 0.2
    done
}
