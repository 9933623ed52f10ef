-- Sends one request template with a new id each time, as the accounts in turn, and counts the
-- replies that have the expected status and text. Errors come with HTTP 200 too.
local heads, before, after, status, marker
local sent = 0
local threads = {}
good = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  local tokens, headers, body = args[1], args[2], args[3]
  status, marker, sent = tonumber(args[4]), args[5], tonumber(args[6])
  before, after = body:match("^(.*)@ID@(.*)$")
  heads = {}
  for token in io.lines(tokens) do
    table.insert(heads, "POST " .. wrk.path .. " HTTP/1.1\r\nHost: " .. wrk.host .. "\r\n" ..
      "Content-Type: application/json\r\nAuthorization: Bearer " .. token .. "\r\n" .. headers ..
      "Content-Length: " .. (#before + 16 + #after) .. "\r\n\r\n")
  end
end

function request()
  sent = sent + 1
  return heads[sent % #heads + 1] .. before .. string.format("%016.0f", sent) .. after
end

function response(got, headers, body)
  if got == status and body:find(marker, 1, true) then good = good + 1 end
end

function done(summary, latency)
  io.write(string.format('\n{"good":%d,"replies":%d,"seconds":%f,"medianUs":%d,"p99Us":%d}\n',
    threads[1]:get("good"), summary.requests, summary.duration / 1e6,
    latency:percentile(50), latency:percentile(99)))
end
