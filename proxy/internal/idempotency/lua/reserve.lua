-- Further ARGV: the pending records.
-- Returns the route's bytes, or -1 if they were not counted. Then come, for each key that is not reserved,
-- its index and the record that is there, or 0 if there is no room.
local used, out_of_memory = ceiling and usage(KEYS[1]), false
local replies, pcall = { used or -1 }, redis.pcall

-- Returns what is in a reservation's way, or nothing once it is written.
local function reserve(i, failure)
  local key, pending, scope = KEYS[1 + i], ARGV[4 + i], KEYS[1 + n + i]
  -- A full Redis refuses a SET even for a known key, which must still be replayed.
  out_of_memory = out_of_memory or failure and (failure.err:find('OOM') or error(failure))
  local record = call('GET', key)
  if record and not isVoidForOthers(record, pending) then
    return byte(record) == PENDING and not inFlight(key, record) and 'U' .. sub(record, 2) or record
  elseif out_of_memory or used and (used >= ceiling or scope and usage(scope) >= ceiling - used) then
    return 0
  end
  call('SET', key, pending, 'PX', life)
end

for i = 1, n do
  -- Where no room has to be counted, this is all that a new key takes.
  local reply = not used and pcall('SET', KEYS[1 + i], ARGV[4 + i], 'NX', 'PX', life)
  local obstacle = not (reply and reply.ok) and reserve(i, reply)
  if obstacle then
    local last = #replies
    replies[last + 1], replies[last + 2] = i, obstacle
  end
end
return replies
