# Hosts Shoots, and nothing else. These two controllers can read every Secret: see docs/security.md.
controllers:
  seed:
    enabled: true
  shoot:
    enabled: true
  nodepool:
    enabled: false
  yurtappdaemon:
    enabled: false
