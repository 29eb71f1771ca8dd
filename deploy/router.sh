#!/bin/sh
# The SGLang Model Gateway (pip install smg) in front of several daemons. Later flags override these.
#   deploy/router.sh --worker-urls http://first:8000 http://second:8000
exec smg launch \
  --host 127.0.0.1 --port 8080 --prometheus-host 127.0.0.1 \
  --policy cache_aware \
  --health-check-interval-secs 5 \
  --disable-tokenizer-autoload --disable-load-monitoring \
  --history-backend none \
  "$@"
