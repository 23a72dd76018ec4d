# gcloud iam roles create mooringReverse --project PROJECT --file gcp-reverse.yaml
title: Mooring reverse DNS
description: Sets the PTR names of the addresses that instances have.
stage: GA
includedPermissions:
  - compute.addresses.list
  - compute.instances.get
  - compute.instances.updateAccessConfig
  - compute.zoneOperations.get
