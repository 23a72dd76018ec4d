# gcloud iam roles create mooringAddress --project PROJECT --file gcp-address.yaml
title: Mooring address controller
description: Moves reserved external addresses between instances.
stage: GA
includedPermissions:
  - compute.addresses.list
  - compute.instances.get
  - compute.instances.addAccessConfig
  - compute.instances.deleteAccessConfig
  - compute.zoneOperations.get
  # Checked as part of addAccessConfig.
  - compute.addresses.use
  - compute.networks.useExternalIp
  - compute.subnetworks.useExternalIp
