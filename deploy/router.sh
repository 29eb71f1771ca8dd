#!/bin/sh
# The SGLang Model Gateway (pip install smg) in front of several daemons. Later flags override these.
#
#   deploy/router.sh KEYS --worker-urls http://first:8000 http://second:8000
#
# KEYS is a file with a line `NAME KEY` for each user. The one named router is for asking the daemons what they serve.
# smg takes keys only as arguments, so this machine's other users can see them.
set -eu
keys=$(tr -d '\r' <"$1")
shift

while read -r name key; do
  case $name in
    '') ;;
    router) set -- --api-key "$key" "$@" ;;
    *) set -- --tenant-api-key "$name:$key" "$@" ;;
  esac
done <<END
$keys
END

# Nobody knows the control plane's key, so nobody can add a worker that would receive people's prompts.
exec smg launch \
  --control-plane-api-keys "none:none:admin:$(od -An -N24 -tx1 /dev/urandom | tr -d ' \n')" \
  --host 127.0.0.1 --port 8080 --prometheus-host 127.0.0.1 \
  --policy cache_aware --cache-threshold 0.45 \
  --health-check-interval-secs 5 \
  --disable-tokenizer-autoload --disable-load-monitoring \
  --history-backend none \
  "$@"
