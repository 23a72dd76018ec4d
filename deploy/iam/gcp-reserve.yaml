# gcloud iam roles create mooringReserve --project PROJECT --file gcp-reserve.yaml
title: Mooring reserve controller
description: Reserves external addresses and labels them. It cannot give one back.
stage: GA
includedPermissions:
  - compute.addresses.list
  - compute.addresses.create
  - compute.regionOperations.get
  - compute.addresses.get
  - compute.addresses.setLabels
