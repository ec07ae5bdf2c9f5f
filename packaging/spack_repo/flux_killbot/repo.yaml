repo:
  namespace: flux_killbot
  api: v2.0
