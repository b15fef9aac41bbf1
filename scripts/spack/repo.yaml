repo:
  namespace: ratchet
