-- A bucket and a fixed window each keep a time and a number.

local function read_pair(value, latest)
  if value and #value == 16 then
    local at, number = read('>dd', value)
    if at >= 1 and at <= latest and number >= 0 and number < 1e24 then
      return at, number
    end
  end
  return 0, 0
end
