-- Arguments: a file of bodies, one on each line; how many of them to skip; text that a whole answer holds; the number
-- of connections. Sends the bodies in turn, and prints the result as JSON.
local ffi = require("ffi")
ffi.cdef("typedef struct { long seconds, nanoseconds; } moment; int clock_gettime(int, moment *);")
local MONOTONIC, moment = 1, ffi.new("moment")
local requests, next_request, expected, connections, threads = {}, 0, nil, nil, {}
answers, wrong, rate = 0, 0, 0
local first_wave_ended

local function now()
  ffi.C.clock_gettime(MONOTONIC, moment)
  return tonumber(moment.seconds) + tonumber(moment.nanoseconds) / 1e9
end

function setup(thread)
  threads[#threads + 1] = thread
end

function init(args)
  wrk.method = "POST"
  for body in io.lines(args[1]) do requests[#requests + 1] = wrk.format(nil, nil, nil, body) end
  next_request, expected, connections = tonumber(args[2]), args[3], tonumber(args[4])
end

function request()
  next_request = next_request % #requests + 1
  return requests[next_request]
end

-- The rate runs from the end of the first wave of answers to the last answer. Answers over the whole time would
-- leave out the work in flight at the end, and so understate a slow gateway most.
function response(status, headers, body)
  if status ~= 200 or not body:find(expected, 1, true) then wrong = wrong + 1 end
  answers = answers + 1
  if answers == connections then first_wave_ended = now() end
  if answers > connections then rate = (answers - connections) / (now() - first_wave_ended) end
end

function done(summary, latency)
  local errors, thread = summary.errors, threads[1]
  io.write(string.format('{"answers": %d, "rate": %f, "median_ms": %f, "slow_ms": %f, "errors": %d}\n',
    summary.requests, thread:get("rate"), latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
    thread:get("wrong") + errors.connect + errors.read + errors.write + errors.timeout))
end
