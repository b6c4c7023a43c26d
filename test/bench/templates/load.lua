-- wrk's core can cap a run, so requests are built beforehand and answers are only counted.
local clients, paths = {{.Scenario.Clients}}, {{.Scenario.Paths}}
local count = math.max(clients, paths)
local requests, last = {}, 0

local function build(i)
  -- The addresses are only text in a header. 11/8 is in nobody's trusted ranges.
  local client = i % clients
  wrk.headers["X-Forwarded-For"] = string.format("11.%d.%d.%d",
    bit.rshift(client, 16), bit.band(bit.rshift(client, 8), 255), bit.band(client, 255))
  wrk.path = "/api/items/" .. i % paths
  return wrk.format()
end

if count > 100000 then
  -- Too many to build beforehand. Each run starts elsewhere, so that it does not repeat the warm-up.
  last = os.time() * 7919 * 31 % count
  function request()
    last = last + 1
    return build(last)
  end
else
  function init()
    for i = 1, count do
      requests[i] = build(i - 1)
    end
  end
  -- Without this function wrk repeats one request and never calls Lua.
  if count > 1 then
    function request()
      last = last % count + 1
      return requests[last]
    end
  end
end

function done(summary)
  local errors = summary.errors
  print(string.format('summary: {"Requests": %d, "Failures": %d, "SocketErrors": %d, "Duration": %.0f}',
    summary.requests, errors.status, errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration * 1000))
end
