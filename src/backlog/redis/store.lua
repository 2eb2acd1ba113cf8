-- Every operation of the Redis store. ARGV[1] names one, and Redis runs it atomically.
--
-- A job is an entry of `jobs` with the stream id `<id>-0`. The consumer group hands it out for the first time, and
-- then counts its attempts as deliveries. From then on it is in exactly one of `leases`, `retries` and `ready`.
-- Claims are told apart by token, never by consumer name, so all processes read as one consumer.

local FORMAT, GROUP, CONSUMER = 1, 'workers', 'corepool'
-- Lua cannot unpack more than 8,000 values.
local PAGE = 1000

local meta, jobs, leases, retries, ready, tokens, isolated, dead, letters, keys, key_times, signal = unpack(KEYS)
local call = redis.call

local format, last_id, last_token, largest = unpack(call('HMGET', meta, 'format', 'last_id', 'last_token', 'largest'))
if format and tonumber(format) > FORMAT then
  return redis.error_reply('NEWERFORMAT ' .. format)
end
last_id, last_token, largest = tonumber(last_id) or 0, tonumber(last_token) or 0, tonumber(largest) or 1

local time = call('TIME')
local now_micros = time[1] * 1000000 + time[2]
local now = math.floor(now_micros / 1000)

-- Lua's own conversion is slow, and rounds to 14 digits.
local function text(integer)
  return string.format('%d', integer)
end

local function id_of(entry)
  return string.sub(entry[1], 1, -3)
end

local function payload_of(entry)
  return entry[2][2]
end

local function entry_of(id)
  return call('XRANGE', jobs, id, id)[1]
end

local function attempts_of(id)
  local pending = call('XPENDING', jobs, GROUP, id, id, 1)[1]
  return pending and pending[4] or 0
end

local function set_attempts(id, attempts)
  call('XCLAIM', jobs, GROUP, CONSUMER, 0, id, 'RETRYCOUNT', attempts, 'JUSTID')
end

local function call_for_all(command, key, values)
  for first = 1, #values, PAGE do
    call(command, key, unpack(values, first, math.min(first + PAGE - 1, #values)))
  end
end

-- At `maxmemory` Redis refuses a script only if its first write could allocate. Draining is what frees memory.
local function go_on_without_memory()
  call('HDEL', meta, '')
end

local function wake_waiters()
  call('XADD', signal, 'MAXLEN', 1, '*', '', '')
end

-- The stream id up to which the group has handed out jobs, or nil without a group.
local function delivered()
  for _, group in ipairs(call('EXISTS', jobs) == 1 and call('XINFO', 'GROUPS', jobs) or {}) do
    if group[2] == GROUP then
      return group[8]
    end
  end
end

-- A new group hands out every job again, so whatever is known of an old one's claims must go.
local function ensure_group()
  if not delivered() then
    call('HSET', meta, 'format', FORMAT)
    call('XGROUP', 'CREATE', jobs, GROUP, 0, 'MKSTREAM')
    call('DEL', leases, retries, ready, tokens, isolated)
  end
end

local function add_jobs(payloads)
  if #payloads == 0 then
    return
  end
  if call('XLEN', jobs) == 0 then
    largest = 1
  end
  local at = text(now)
  for _, payload in ipairs(payloads) do
    last_id, largest = last_id + 1, math.max(largest, #payload)
    call('XADD', jobs, string.format('%d-0', last_id), 'payload', payload, 'at', at)
  end
  call('HSET', meta, 'last_id', last_id, 'largest', largest)
  wake_waiters()
end

local function end_claims(ids)
  call_for_all('HDEL', tokens, ids)
  call_for_all('ZREM', leases, ids)
  call_for_all('ZREM', ready, ids)
  call_for_all('SREM', isolated, ids)
end

local function delete_jobs(ids)
  for first = 1, #ids, PAGE do
    call('XACK', jobs, GROUP, unpack(ids, first, math.min(first + PAGE - 1, #ids)))
  end
  call_for_all('XDEL', jobs, ids)
end

local function delete_letter(id)
  call('HDEL', letters, id .. ':payload', id .. ':attempts', id .. ':error')
  return call('ZREM', dead, id)
end

local function holder_of(key, retention)
  local id = call('HGET', keys, key)
  if id and (now - call('ZSCORE', key_times, key) < retention or entry_of(id)) then
    return tonumber(id)
  end
end

local function free_keys(retention, most)
  for _, key in ipairs(call('ZRANGEBYSCORE', key_times, '-inf', now - retention, 'LIMIT', 0, most)) do
    if not holder_of(key, retention) then
      call('HDEL', keys, key)
      call('ZREM', key_times, key)
    end
  end
end

-- Bounded, so that a flood of retries that fall due together cannot stall the server.
local function move_due_to_ready(schedule)
  local ids, scored = call('ZRANGEBYSCORE', schedule, '-inf', now, 'LIMIT', 0, 10 * PAGE), {}
  for i, id in ipairs(ids) do
    scored[2 * i - 1], scored[2 * i] = id, id
  end
  call_for_all('ZADD', ready, scored)
  call_for_all('ZREM', schedule, ids)
end

local operations = {}

-- max_jobs, retention, then a key (empty, or `=` and the key) and a payload for each job.
-- Replies with ids, negative for duplicates.
function operations.append()
  local max_jobs, retention = tonumber(ARGV[2]), tonumber(ARGV[3])
  -- At `maxmemory` old keys are still freed: they may be what fills it.
  local first_write = redis.pcall('HSET', meta, 'format', FORMAT)
  free_keys(retention, 100 + #ARGV)
  if type(first_write) == 'table' then
    return first_write
  end

  local ids, payloads, new_keys = {}, {}, {}
  for i = 4, #ARGV, 2 do
    local key = ARGV[i] ~= '' and string.sub(ARGV[i], 2)
    local holder = key and (new_keys[key] or holder_of(key, retention))
    if holder then
      ids[#ids + 1] = -holder
    else
      payloads[#payloads + 1] = ARGV[i + 1]
      ids[#ids + 1] = last_id + #payloads
      if key then
        new_keys[key] = last_id + #payloads
      end
    end
  end
  if #payloads > 0 and call('XLEN', jobs) + call('ZCARD', dead) + #payloads > max_jobs then
    return redis.error_reply('BACKLOGFULL nothing was stored')
  end
  add_jobs(payloads)
  for key, id in pairs(new_keys) do
    call('HSET', keys, key, id)
    call('ZADD', key_times, now, key)
  end
  return ids
end

-- max_jobs, max_bytes, lease. Replies with the token, and {id, payload, attempt, lapsed, isolated} for each job.
function operations.claim()
  local max_jobs, bytes_left, lease_end = tonumber(ARGV[2]), tonumber(ARGV[3]), text(now + ARGV[4])
  go_on_without_memory()
  ensure_group()
  move_due_to_ready(leases)
  move_due_to_ready(retries)

  -- From the clock, so that a server that has lost its data does not repeat a token.
  local token = text(math.max(last_token + 1, now_micros))
  local claimed, new_leases, new_tokens = {}, {}, {}
  local function take(entry, attempt, has_lapsed, is_isolated)
    local id, n = id_of(entry), #claimed + 1
    claimed[n] = { id, payload_of(entry), attempt, has_lapsed, is_isolated }
    new_leases[2 * n - 1], new_leases[2 * n] = lease_end, id
    new_tokens[2 * n - 1], new_tokens[2 * n] = id, token
    bytes_left = bytes_left - #payload_of(entry)
  end
  local function has_room()
    return #claimed < max_jobs and (bytes_left > 0 or #claimed == 0)
  end

  -- Whatever was handed out before has a lower id than whatever was not.
  while has_room() do
    local id = call('ZPOPMIN', ready)[1]
    if not id then
      break
    end
    local entry = entry_of(id)
    if entry then
      local attempt = attempts_of(id) + 1
      set_attempts(id, attempt)
      take(entry, attempt, call('HEXISTS', tokens, id), call('SISMEMBER', isolated, id))
    else
      -- Deleted by hand.
      end_claims({ id })
      delete_jobs({ id })
    end
  end
  while has_room() do
    -- A read cannot be taken back, so it asks only for what must fit.
    local count = math.min(max_jobs - #claimed, math.max(1, math.ceil(bytes_left / largest)), PAGE)
    local read = call('XREADGROUP', 'GROUP', GROUP, CONSUMER, 'COUNT', count, 'STREAMS', jobs, '>')
    if not read then
      break
    end
    for _, entry in ipairs(read[1][2]) do
      take(entry, 1, 0, 0)
    end
  end

  if #claimed > 0 then
    call('HSET', meta, 'last_token', token)
    call_for_all('ZADD', leases, new_leases)
    call_for_all('HSET', tokens, new_tokens)
  end
  return { token, claimed }
end

-- lease, then an id and a token for each claim. Replies with {id, token} for each that is stale.
function operations.renew()
  local lease_end, stale = text(now + ARGV[2]), {}
  go_on_without_memory()
  for i = 3, #ARGV, 2 do
    local id, token = ARGV[i], ARGV[i + 1]
    if call('HGET', tokens, id) == token then
      call('ZREM', ready, id)
      call('ZADD', leases, lease_end, id)
    else
      stale[#stale + 1] = { id, token }
    end
  end
  -- The lease may now end sooner than they expect.
  wake_waiters()
  return stale
end

-- An id, a token, a verdict and its delay or error for each claim. Replies as `renew` does.
function operations.settle()
  local stale, ended, has_ended, finished, frees_a_job = {}, {}, {}, {}, false
  go_on_without_memory()
  ensure_group()
  for i = 2, #ARGV, 4 do
    local id, token, verdict, detail = ARGV[i], ARGV[i + 1], ARGV[i + 2], ARGV[i + 3]
    if has_ended[id] or call('HGET', tokens, id) ~= token then
      stale[#stale + 1] = { id, token }
    elseif verdict == 'isolate' then
      call('SADD', isolated, id)
    else
      ended[#ended + 1], has_ended[id] = id, true
      if verdict == 'release' then
        set_attempts(id, math.max(attempts_of(id) - 1, 0))
      end
      local entry = verdict == 'bury' and entry_of(id)
      if entry then
        call('ZADD', dead, id, id)
        call('HSET', letters, id .. ':payload', payload_of(entry), id .. ':attempts', attempts_of(id))
        call('HSET', letters, id .. ':error', detail)
      end
      if verdict == 'retry' or verdict == 'release' then
        call('ZADD', retries, now + detail, id)
        frees_a_job = true
      else
        finished[#finished + 1] = id
      end
    end
  end
  end_claims(ended)
  delete_jobs(finished)
  if frees_a_job then
    wake_waiters()
  end
  return stale
end

-- Replies with the milliseconds until a job is claimable, or nil if none will be, and the id of the latest signal.
function operations.outlook()
  local due = math.huge
  if call('EXISTS', ready) == 1 or call('XRANGE', jobs, '(' .. (delivered() or '0-0'), '+', 'COUNT', 1)[1] then
    due = now
  end
  for _, schedule in ipairs({ leases, retries }) do
    due = math.min(due, tonumber(call('ZRANGE', schedule, 0, 0, 'WITHSCORES')[2]) or due)
  end
  local latest = call('XREVRANGE', signal, '+', '-', 'COUNT', 1)[1]
  return { due < math.huge and math.max(due - now, 0), latest and latest[1] or '0-0' }
end

-- Replies with depth, claimed, dead, age, committed and next_id.
function operations.status()
  local oldest = call('XRANGE', jobs, '-', '+', 'COUNT', 1)[1]
  return {
    call('XLEN', jobs),
    call('ZCOUNT', leases, '(' .. text(now), '+inf'),
    call('ZCARD', dead),
    oldest and math.max(now - oldest[2][4], 0) or 0,
    oldest and id_of(oldest) or last_id + 1,
    last_id + 1,
  }
end

-- after, max. Replies with {id, payload, attempts, error} for each.
function operations.dead_letters()
  local found = {}
  for i, id in ipairs(call('ZRANGEBYSCORE', dead, '(' .. ARGV[2], '+inf', 'LIMIT', 0, ARGV[3])) do
    found[i] = { id, unpack(call('HMGET', letters, id .. ':payload', id .. ':attempts', id .. ':error')) }
  end
  return found
end

-- ids. Replies with how many were moved.
function operations.retry_dead()
  local payloads = {}
  go_on_without_memory()
  for i = 2, #ARGV do
    payloads[#payloads + 1] = call('HGET', letters, ARGV[i] .. ':payload') or nil
    delete_letter(ARGV[i])
  end
  add_jobs(payloads)
  return #payloads
end

-- ids. Replies with how many were deleted.
function operations.purge_dead()
  local count = 0
  for i = 2, #ARGV do
    count = count + delete_letter(ARGV[i])
  end
  return count
end

return operations[ARGV[1]]()
