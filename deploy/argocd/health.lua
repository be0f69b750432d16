-- The health of a YurtAppDaemon or YurtAppSet. Argo CD gives the object as `obj`.
-- luacheck: read globals obj

local status = obj.status or {}
local conditions = {}
for _, condition in ipairs(status.conditions or {}) do
  conditions[condition.type] = condition
end
local ready, rolledOut = conditions.Ready, conditions.RolledOut or {}

local health = "Degraded"
if ready == nil or status.observedGeneration ~= obj.metadata.generation then
  return { status = "Progressing", message = "Troupe has not seen this generation yet" }
elseif ready.reason == "Paused" or ready.reason == "RolloutPaused" then
  health = "Suspended"
elseif ready.status == "True" then
  health = rolledOut.status == "False" and "Progressing" or "Healthy"
elseif ready.reason == "RollingOut" then
  health = rolledOut.reason == "AwaitingPromotion" and "Suspended" or "Progressing"
elseif ready.reason == "PoolsUnavailable" and rolledOut.reason ~= "Complete" then
  -- As for a Deployment, pods that have yet to come up are no failure.
  health = "Progressing"
end
return { status = health, message = ready.message }
