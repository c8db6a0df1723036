apiVersion: 1
providers:
  - name: mnemolog
    type: file
    options: {path: /etc/grafana/provisioning/dashboards}
