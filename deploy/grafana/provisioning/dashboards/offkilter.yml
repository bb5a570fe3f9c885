apiVersion: 1
providers:
  - name: offkilter
    type: file
    folder: Offkilter
    allowUiUpdates: false
    options:
      path: /var/lib/grafana/dashboards
