#!/bin/sh
# The start of every maintainer script, of the deb and of the rpm.
# A script that fails blocks the machine's other updates, so trouble with the wiring is only reported.
set -e

# dpkg sets this when it fills an image without entering it.
root=${DPKG_ROOT:-}
units=$root/etc/systemd/system
packaged_program=/usr/bin/hook-refresh

say() {
    echo "nodehooks: $*" >&2
}

systemd_runs() {
    [ -z "$root" ] && [ -d /run/systemd/system ]
}

reload_units() {
    if systemd_runs; then
        systemctl daemon-reload || true
    fi
}

hook_install() {
    if systemd_runs; then
        "$root/usr/bin/hook-install" "$@"
    else
        "$root/usr/bin/hook-install" --root "$root/" "$@"
    fi
}

# Each wiring writes the watch anew, so that comes first. Release 0.1.0 wrote only drop-ins.
wired_program() {
    for unit in "$units/nodehooks-watch.service" "$units"/*.service.d/nodehooks.conf; do
        if [ -f "$unit" ]; then
            sed -n 's/^ExecStart[A-Za-z]*=-"\{0,1\}\(.*hook-refresh\)"\{0,1\} --.*/\1/p' "$unit"
            return
        fi
    done
}

is_wired_to_another_copy() {
    program=$(wired_program)
    [ -n "$program" ] && [ "$program" != "$packaged_program" ] && [ -e "$root$program" ]
}

wire() {
    hook_install --wire-only || say "the node is not wired. Correct the error above, then run: hook-install --wire-only"
}

after_install() {
    reload_units
    # The snap would take the wiring back at its next refresh.
    if is_wired_to_another_copy && [ "$program" = /snap/nodehooks/current/bin/hook-refresh ]; then
        say "the node stays wired to the snap. After 'snap remove nodehooks', run: hook-install --wire-only"
        return
    fi
    wire
    for name in nodehooks hook hook-install hook-join hook-refresh; do
        if [ -e "$root/usr/local/bin/$name" ]; then
            say "/usr/local/bin/$name hides the package's copy on the PATH; delete it"
        fi
    done
}

# A new release may wire more, unless the operator has unwired the node or wired it to another copy.
after_upgrade() {
    reload_units
    if [ "$(wired_program)" = "$packaged_program" ]; then
        wire
    fi
}

stop_metrics() {
    if systemd_runs; then
        systemctl stop nodehooks-metrics.timer nodehooks-metrics.service || true
    fi
    rm -f "$units"/*.wants/nodehooks-metrics.timer
    # node_exporter would serve the last result for ever, and its age would raise an alert.
    folder=
    if [ -f "$root/etc/default/nodehooks-metrics" ]; then
        folder=$(sed -n "s/[\"']//g; s/^NODEHOOKS_METRICS_DIR=//p" "$root/etc/default/nodehooks-metrics" | tail -n 1)
    fi
    rm -f "$root${folder:-/var/lib/prometheus/node-exporter}/nodehooks.prom" || true
}

before_removal() {
    stop_metrics
    if is_wired_to_another_copy; then
        say "the node stays wired to $program"
        return
    fi
    hook_install --remove || say "some wiring may be left. It stops no daemon; delete $units/*.d/nodehooks.conf"
}
