global:
  scrape_interval: 5s
  evaluation_interval: 30s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: pagoda
    authorization:
      credentials_file: /keys/monitor # pagoda user add prometheus --role monitor
    static_configs:
      - targets: ["pagoda:8000"]
