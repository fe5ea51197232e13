apiVersion: 1
providers:
  - name: crossdock
    folder: Crossdock
    type: file
    options:
      path: /etc/grafana/dashboards
