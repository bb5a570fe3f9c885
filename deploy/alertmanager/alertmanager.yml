# Shows alerts on Alertmanager's own page. Give the receiver an integration to have them sent somewhere.
route:
  receiver: nobody
  group_by: [alertname, device]
receivers:
  - name: nobody
