apiVersion: 1
providers:
  - name: pagoda
    type: file
    options:
      path: /var/lib/grafana/dashboards
