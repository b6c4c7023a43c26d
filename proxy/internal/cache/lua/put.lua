-- Replaces an entry, if there is room.
-- KEYS: usage, the entry. ARGV: the group's room in bytes, the value, milliseconds to live.

delete(KEYS[2])
if used_bytes() >= tonumber(ARGV[1]) then
  return 0
end
set(KEYS[2], ARGV[2], tonumber(ARGV[3]))
return 1
