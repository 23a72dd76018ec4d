# A patch for the ConfigMap argocd-cm.
data:
  resource.customizations.health.mooring.dev_AddressPool: |
    if obj.status == nil or obj.status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "Mooring has not seen this spec yet"}
    end
    local health = {status = obj.spec.paused and "Suspended" or "Healthy"}
    for _, condition in ipairs(obj.status.conditions or {}) do
      if (condition.type == "Degraded" and condition.status == "True") or (condition.type == "Ready" and condition.status == "False") then
        return {status = "Degraded", message = condition.message}
      elseif condition.type == "Ready" then
        health.message = condition.message
      end
    end
    return health
