-- Run from the top folder: lua5.1 deploy/argocd/health_test.lua

local function health(generation, ready, reason, rolledOut, why)
  local conditions = { { type = "Ready", status = ready, reason = reason } }
  if rolledOut then
    conditions[2] = { type = "RolledOut", status = rolledOut, reason = why }
  end
  local status = ready and { observedGeneration = 1, conditions = conditions }
  local check = assert(loadfile("deploy/argocd/health.lua"))
  return setfenv(check, { ipairs = ipairs, obj = { metadata = { generation = generation }, status = status } })().status
end

assert(health(1) == "Progressing")
assert(health(2, "True", "AllPoolsReady") == "Progressing")
assert(health(1, "True", "AllPoolsReady") == "Healthy")
assert(health(1, "True", "PoolsPassedOver", "True", "Complete") == "Healthy")
assert(health(1, "True", "AllPoolsReady", "False", "Soaking") == "Progressing")
assert(health(1, "False", "RollingOut", "False", "InProgress") == "Progressing")
assert(health(1, "False", "RollingOut", "False", "AwaitingPromotion") == "Suspended")
assert(health(1, "False", "RolloutPaused") == "Suspended")
assert(health(1, "Unknown", "Paused") == "Suspended")
assert(health(1, "False", "PoolsUnavailable") == "Progressing")
assert(health(1, "False", "PoolsUnavailable", "True", "Complete") == "Degraded")
assert(health(1, "False", "RolledBack", "False", "RolledBack") == "Degraded")
assert(health(1, "False", "DeletionsHeld") == "Degraded")
