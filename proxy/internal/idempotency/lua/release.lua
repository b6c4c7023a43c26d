-- KEYS: the record. ARGV: its owner, and how long a void record lasts.
local record = call('GET', KEYS[1])
if isPendingFor(record, ARGV[1]) then
  call('UNLINK', KEYS[1])
elseif not record or byte(record) == VOID then
  call('UNLINK', KEYS[1]) -- After a removal a full Redis lets a script go on.
  call('SET', KEYS[1], 'V' .. ARGV[1] .. sub(record or '', 2, 1 + 15 * 16), 'PX', ARGV[2])
end
return 1
