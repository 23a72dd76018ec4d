# gcloud iam roles create mooringDNS --project PROJECT --file gcp-dns.yaml
title: Mooring dns controller
description: Keeps the records of Services, Ingresses and address pools.
stage: GA
includedPermissions:
  - dns.managedZones.get
  - dns.resourceRecordSets.list
  - dns.changes.create
  # Checked as part of changes.create.
  - dns.resourceRecordSets.create
  - dns.resourceRecordSets.delete
  - dns.resourceRecordSets.update
