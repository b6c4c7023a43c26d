-- Further ARGV: the pending records.
-- Returns for each 1 if it is reserved, 0 if there is no room, or the record that is there. Last come the route's bytes, if they were counted.
local used = ceiling and usage(KEYS[1])
local replies = {}
for i = 1, n do
  local key, pending = KEYS[1 + i], ARGV[4 + i]
  local record
  if used then
    record = call('GET', key)
  else
    record = call('SET', key, pending, 'NX', 'GET', 'PX', life)
  end
  if not (record or used) then
    replies[i] = 1
  elseif record and (byte(record) ~= VOID or record:find(ownerOf(pending), 2, true)) then
    replies[i] = byte(record) == PENDING and not inFlight(key, record) and 'U' .. sub(record, 2) or record
  elseif used and (used >= ceiling or KEYS[1 + n + i] and usage(KEYS[1 + n + i]) >= ceiling - used) then
    replies[i] = 0
  else
    call('SET', key, pending, 'PX', life)
    replies[i] = 1
  end
end
replies[n + 1] = used or nil
return replies
