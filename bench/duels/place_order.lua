-- For wrk, on one thread: each request is a new order. The argument is the end of its JSON.
local id, head, order = 0, nil, nil

function init(arguments)
  head = "POST " .. wrk.path .. " HTTP/1.1\r\nHost: " .. wrk.host .. "\r\nContent-Type: application/json\r\nContent-Length: "
  order = '{"id":%d,"customer":"c%d","amount":%d,' .. arguments[1] .. "}"
end

function request()
  id = id + 1
  local body = order:format(id, id % 5000, id % 997 + 1)
  return head .. #body .. "\r\n\r\n" .. body
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  print(("answered %d failed %d seconds %f"):format(summary.requests, failed, summary.duration / 1e6))
end
