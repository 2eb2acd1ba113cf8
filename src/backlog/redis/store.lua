-- Every operation of the Redis store. ARGV[1] names one, and Redis runs it atomically.
--
-- A call to Redis costs far more than a job's bytes do, so jobs are handled many at a time, in two ways:
--
-- * An *entry* of the stream holds the payloads of neighbouring jobs. The consumer group hands it out when its first
--   job is claimed, and it is pending there until all of them are finished. All processes read as one consumer.
-- * A *run* holds the one state that consecutive jobs share, and is split when their states come to differ. Each
--   unfinished job below `fresh_id` is in one run, and each run in `runs` and one of `leases`, `retries` and `ready`.

---@class Entry
---@field first integer
---@field last integer
---@field at integer When it was appended.
---@field payloads string Framed: each after its length, in four bytes.

---@class Run
---@field first integer
---@field last integer
---@field attempts integer
---@field failures integer
---@field isolated integer 1 or 0.
---@field token string The token of its claim, even if the lease has ended, or UNCLAIMED.
---@field due integer When its lease or delay ends, or READY once that is known to have passed.

local FORMAT, GROUP, CONSUMER = '1', 'workers', 'corepool'
local UNCLAIMED, READY = '-', 0
local LENGTH, LENGTH_BYTES = '>I4', 4
-- Lua cannot unpack more than 8,000 values.
local PAGE = 1000

local meta, jobs, runs, leases, retries, ready, dead, letters = unpack(KEYS)
local keys, key_times, signal = unpack(KEYS, 9)
local call = redis.call

local stored = call('HMGET', meta, 'format', 'next_id', 'fresh_id', 'depth')
if stored[1] and tonumber(stored[1]) > tonumber(FORMAT) then
  return redis.error_reply('NEWERFORMAT ' .. stored[1])
end
local old_next_id, old_fresh_id, old_depth = (stored[2] or 1) + 0, (stored[3] or 1) + 0, (stored[4] or 0) + 0
local next_id, fresh_id, depth = old_next_id, old_fresh_id, old_depth

local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

---Lua's own conversion is slow, and rounds to 14 digits.
---@param integer integer
---@return string
local function text(integer)
  return string.format('%d', integer)
end

---@param command string
---@param key string
---@param values string[]
local function call_for_all(command, key, values)
  for first = 1, #values, PAGE do
    call(command, key, unpack(values, first, math.min(first + PAGE - 1, #values)))
  end
end

---Lets the script write at `maxmemory`, so that a full server can be drained. Redis refuses a script there only if its
---first write could allocate, so this makes a first write that cannot.
local function go_on_without_memory()
  call('HDEL', meta, '')
end

---@param operation fun(): any
---@return any reply
local function perform(operation)
  local reply = operation()
  if next_id ~= old_next_id or fresh_id ~= old_fresh_id or depth ~= old_depth then
    call('HSET', meta, 'format', FORMAT, 'next_id', text(next_id), 'fresh_id', text(fresh_id), 'depth', text(depth))
  end
  return reply
end

local function wake_waiters()
  call('XADD', signal, 'MAXLEN', '1', '*', '', '')
end

---@param bytes string
---@return string
local function frame(bytes)
  return struct.pack(LENGTH, #bytes) .. bytes
end

---@param frames string
---@return string[]
local function unframe(frames)
  local all, at = {}, 1
  while at <= #frames do
    all[#all + 1], at = struct.unpack(LENGTH .. 'c0', frames, at)
  end
  return all
end

-- Finding runs

---@param record string
---@return Run
local function parse_run(record)
  local first, last, attempts, failures, isolated, token, due =
    string.match(record, '(%d+) (%d+) (%d+) (%d+) (%d) (%S+) (%d+)')
  return {
    first = first + 0,
    last = last + 0,
    attempts = attempts + 0,
    failures = failures + 0,
    isolated = isolated + 0,
    token = token,
    due = due + 0,
  }
end

---@param records string[]
---@return Run?
local function first_run(records)
  return records[1] and parse_run(records[1])
end

---The run that holds this job, or else the one before.
---@param id integer
---@return Run?
local function run_up_to(id)
  return first_run(call('ZREVRANGEBYSCORE', runs, id, '-inf', 'LIMIT', '0', '1'))
end

---@param id integer
---@return Run?
local function run_of(id)
  local run = run_up_to(id)
  return run and run.last >= id and run or nil
end

-- Keys

---@param key string
---@param retention integer
---@return integer?
local function holder_of(key, retention)
  local id = tonumber(call('HGET', keys, key))
  if id and (now - call('ZSCORE', key_times, key) < retention or id >= fresh_id or run_of(id)) then
    return id
  end
end

---Deletes expired idempotency keys, even at `maxmemory`, since they may be what fills the server. Redis then allows the
---script's later writes too, so this returns the error with which it would have refused them.
---@param retention integer
---@param most integer
---@return table? refusal The error of a write that allocates, if the server is out of memory.
local function free_keys(retention, most)
  local cutoff = text(now - retention)
  local old = call('ZRANGEBYSCORE', key_times, '-inf', cutoff, 'LIMIT', '0', text(most))
  if not old[1] then
    return nil
  end
  local first_write = redis.pcall('HSETNX', meta, 'format', FORMAT)
  go_on_without_memory()
  for _, key in ipairs(old) do
    local holder = holder_of(key, retention)
    if not holder then
      call('HDEL', keys, key)
      call('ZREM', key_times, key)
    elseif holder < fresh_id then
      -- The key's job is unfinished and may stay so. The key moves behind the other expired keys, so as not to block
      -- them.
      call('ZADD', key_times, cutoff, key)
    else
      break
    end
  end
  return type(first_write) == 'table' and first_write or nil
end

---@param new_keys table<string, integer>
local function add_keys(new_keys)
  local ids, times, at = {}, {}, text(now)
  for key, id in pairs(new_keys) do
    local n = #ids
    ids[n + 1], ids[n + 2], times[n + 1], times[n + 2] = key, text(id), at, key
  end
  call_for_all('HSET', keys, ids)
  call_for_all('ZADD', key_times, times)
end

-- Appending

---@param count integer
---@param payloads string
local function add_entry(count, payloads)
  call('XADD', jobs, string.format('%d-%d', next_id + count - 1, next_id), 'at', text(now), 'payloads', payloads)
  -- Consumers wait only while no job is fresh (never claimed), so only the first fresh job wakes them.
  if fresh_id == next_id then
    wake_waiters()
  end
  next_id, depth = next_id + count, depth + count
end

---Takes max_jobs, retention, then for each entry its count, framed keys and framed payloads. A job's key is empty, or
---`=` and the key; an entry without any has no frames. Replies with the first new id, and {position, holder} of each
---duplicate.
local function append()
  local max_jobs, retention = ARGV[2] + 0, ARGV[3] + 0
  local offered_jobs = 0
  for i = 4, #ARGV, 3 do
    offered_jobs = offered_jobs + ARGV[i]
  end
  local refusal = free_keys(retention, 2 * offered_jobs + 100)
  if refusal then
    return refusal
  end

  local entries, added, duplicates, new_keys = {}, 0, {}, {}
  for i = 4, #ARGV, 3 do
    local count, payloads = ARGV[i] + 0, ARGV[i + 2]
    if ARGV[i + 1] ~= '' then
      local offered, kept = unframe(payloads), {}
      for n, marked_key in ipairs(unframe(ARGV[i + 1])) do
        local key = marked_key ~= '' and string.sub(marked_key, 2)
        local holder = key and (new_keys[key] or holder_of(key, retention))
        if holder then
          duplicates[#duplicates + 1] = { added + #kept + #duplicates, holder }
        else
          if key then
            new_keys[key] = next_id + added + #kept
          end
          kept[#kept + 1] = frame(offered[n])
        end
      end
      count, payloads = #kept, table.concat(kept)
    end
    entries[#entries + 1] = count > 0 and { count, payloads } or nil
    added = added + count
  end
  if added > 0 and depth + call('ZCARD', dead) + added > max_jobs then
    return redis.error_reply('BACKLOGFULL nothing was stored')
  end
  for _, entry in ipairs(entries) do
    add_entry(entry[1], entry[2])
  end
  add_keys(new_keys)
  return { old_next_id, duplicates }
end

-- Redis defines every function anew at each call. Producers wait for an append, so it runs before the rest are defined.
if ARGV[1] == 'append' then
  return perform(append)
end

-- Reading and deleting entries

---An entry's stream id is `LAST-FIRST`, so that a range which starts at any of its jobs finds it.
---@param stream_id string
---@return integer first, integer last
local function bounds_of(stream_id)
  local last, first = string.match(stream_id, '(%d+)-(%d+)')
  return first + 0, last + 0
end

---@param reply table?
---@return Entry?
local function parse_entry(reply)
  if reply then
    local first, last = bounds_of(reply[1])
    return { first = first, last = last, at = reply[2][2] + 0, payloads = reply[2][4] }
  end
end

---The entry that holds this job, or else the next one.
---@param id integer
---@return Entry?
local function entry_from(id)
  return parse_entry(call('XRANGE', jobs, text(id), '+', 'COUNT', '1')[1])
end

---The last job of the entries that the group has handed out.
local delivered = 0

local function join_group()
  for _, group in ipairs(call('EXISTS', jobs) == 1 and call('XINFO', 'GROUPS', jobs) or {}) do
    if group[2] == GROUP then
      delivered = select(2, bounds_of(group[8]))
      return
    end
  end
  call('HSETNX', meta, 'format', FORMAT)
  call('XGROUP', 'CREATE', jobs, GROUP, '0', 'MKSTREAM')
end

---@type Entry?
local opened

---Like `entry_from`, but has the group hand the entry out if it has not yet.
---@param id integer
---@return Entry?
local function open_entry_from(id)
  while delivered < id do
    local read = call('XREADGROUP', 'GROUP', GROUP, CONSUMER, 'COUNT', '1', 'STREAMS', jobs, '>')
    opened = parse_entry(read and read[1][2][1])
    if not opened then
      return nil
    end
    delivered = opened.last
  end
  if not opened or id < opened.first or id > opened.last then
    opened = entry_from(id)
  end
  return opened
end

---Reads from `first` until `last`, a job that is missing, or the one that reaches `max_bytes`.
---@param first integer
---@param last integer
---@param max_bytes number
---@return string[] framed_payloads, integer count, integer bytes
local function read_jobs(first, last, max_bytes)
  local slices, id, bytes = {}, first, 0
  repeat
    local entry = open_entry_from(id)
    if not entry or entry.first > id then
      break
    end
    local payloads, stop, from = entry.payloads, math.min(last, entry.last), 1
    for _ = entry.first, id - 1 do
      from = from + LENGTH_BYTES + struct.unpack(LENGTH, payloads, from)
    end
    local to = from
    repeat
      local size = struct.unpack(LENGTH, payloads, to)
      id, bytes, to = id + 1, bytes + size, to + LENGTH_BYTES + size
    until id > stop or bytes >= max_bytes
    slices[#slices + 1] = to - from == #payloads and payloads or string.sub(payloads, from, to - 1)
  until id > last or bytes >= max_bytes
  return slices, id - first, bytes
end

---Deletes the entries that hold no other jobs than these.
---@param first integer
---@param last integer
local function delete_entries(first, last)
  repeat
    local pending, ids = call('XPENDING', jobs, GROUP, text(first), text(last), PAGE), {}
    for _, entry in ipairs(pending) do
      ids[#ids + 1] = bounds_of(entry[1]) >= first and entry[1] or nil
    end
    if #ids > 0 then
      call('XACK', jobs, GROUP, unpack(ids))
      call('XDEL', jobs, unpack(ids))
    end
  until #pending < PAGE
end

-- Changing runs

---@param run Run
---@return string
local function record_of(run)
  local fields = '%d %d %d %d %d %s %d'
  return string.format(fields, run.first, run.last, run.attempts, run.failures, run.isolated, run.token, run.due)
end

---@param run Run
---@return string key, integer score
local function schedule_of(run)
  if run.due == READY then
    return ready, run.first
  end
  return run.token == UNCLAIMED and retries or leases, run.due
end

---@param run Run
local function put(run)
  local record, schedule, score = record_of(run), schedule_of(run)
  call('ZADD', runs, text(run.first), record)
  call('ZADD', schedule, text(score), record)
end

---Takes these jobs out of their run, which from now on stands for them alone. It must be `put` or `finish`ed.
---@param run Run
---@param first integer
---@param last integer
local function cut(run, first, last)
  local record, old_first, old_last = record_of(run), run.first, run.last
  call('ZREM', runs, record)
  call('ZREM', (schedule_of(run)), record)
  if old_first < first then
    run.first, run.last = old_first, first - 1
    put(run)
  end
  if last < old_last then
    run.first, run.last = last + 1, old_last
    put(run)
  end
  run.first, run.last = first, last
end

---@param run Run
local function finish(run)
  local before = run_up_to(run.first)
  local after = first_run(call('ZRANGEBYSCORE', runs, text(run.first), '+inf', 'LIMIT', '0', '1'))
  delete_entries(before and before.last + 1 or 1, (after and after.first or fresh_id) - 1)
  depth = depth - (run.last - run.first + 1)
end

---@param run Run
---@param attempts_back integer
local function make_ready(run, attempts_back)
  cut(run, run.first, run.last)
  run.due, run.attempts = READY, run.attempts - attempts_back
  put(run)
end

-- The other operations

local operations = {}

---Takes max_jobs, max_bytes, lease, token, then the tokens of earlier claims whose replies never arrived.
---Replies with {first, attempt, failures, lapsed, isolated, framed payloads} for each run.
function operations.claim()
  local jobs_left, bytes_left, lease_end, token = ARGV[2] + 0, ARGV[3] + 0, now + ARGV[4], ARGV[5]
  go_on_without_memory()
  join_group()
  for i = 6, #ARGV do
    for _, record in ipairs(call('ZRANGE', leases, '0', '-1')) do
      if string.find(record, ' ' .. ARGV[i] .. ' ', 1, true) then
        make_ready(parse_run(record), 1)
        wake_waiters()
      end
    end
  end
  for _, schedule in ipairs({ leases, retries }) do
    -- Bounded, so that a flood of retries that fall due together cannot stall the server.
    for _, record in ipairs(call('ZRANGEBYSCORE', schedule, '-inf', text(now), 'LIMIT', '0', '10000')) do
      make_ready(parse_run(record), 0)
    end
  end

  local claimed = {}
  while jobs_left > 0 and (bytes_left > 0 or #claimed == 0) do
    -- Whatever was handed out before has a lower id than whatever was not.
    local run = first_run(call('ZRANGE', ready, '0', '0'))
    if not run and fresh_id == next_id then
      break
    end
    local first, last = run and run.first or fresh_id, run and run.last or next_id - 1
    local payloads, count, bytes = read_jobs(first, math.min(last, first + jobs_left - 1), bytes_left)
    if count > 0 then
      last = first + count - 1
    else
      -- These jobs are missing because somebody deleted their entries by hand, so they are skipped.
      local entry = entry_from(first)
      last = entry and math.min(last, entry.first - 1) or last
    end
    if run then
      cut(run, first, last)
    else
      run = { first = first, last = last, attempts = 0, failures = 0, isolated = 0, token = UNCLAIMED, due = READY }
      fresh_id = last + 1
    end
    if count > 0 then
      local has_lapsed = run.token == UNCLAIMED and 0 or 1
      run.attempts, run.token, run.due = run.attempts + 1, token, lease_end
      put(run)
      claimed[#claimed + 1] = { first, run.attempts, run.failures, has_lapsed, run.isolated, payloads }
      jobs_left, bytes_left = jobs_left - count, bytes_left - bytes
    else
      finish(run)
    end
  end
  return claimed
end

---What can be done with the jobs of a claim, once they are cut from their run.
---@type table<string, fun(run: Run, detail: string)>
local actions = {}

actions.acknowledge = finish

function actions.renew(run, lease)
  run.due = now + lease
  put(run)
end

function actions.retry(run, delay)
  run.token, run.isolated, run.due, run.failures = UNCLAIMED, 0, now + delay, run.failures + 1
  put(run)
end

function actions.release(run)
  run.token, run.isolated, run.due, run.attempts = UNCLAIMED, 0, READY, run.attempts - 1
  put(run)
end

function actions.isolate(run)
  run.isolated = 1
  put(run)
end

function actions.bury(run, reason)
  for number = run.first, run.last do
    local id, framed = text(number), read_jobs(number, number, 0)[1]
    if framed then
      call('ZADD', dead, id, id)
      call('HSET', letters, id .. ':payload', unframe(framed)[1], id .. ':attempts', text(run.attempts))
      call('HSET', letters, id .. ':error', reason)
    end
  end
  finish(run)
end

---Takes a first id, a count, a token, an action and its detail for each range of claims.
---Replies with the positions of the claims that are stale.
function operations.act()
  local stale, position, wakes_consumers = {}, 0, false
  go_on_without_memory()
  join_group()
  for i = 2, #ARGV, 5 do
    local id, left, token, action = ARGV[i] + 0, ARGV[i + 1] + 0, ARGV[i + 2], ARGV[i + 3]
    while left > 0 do
      local run, count = run_of(id), 1
      if run and run.token == token then
        count = math.min(left, run.last - id + 1)
        cut(run, id, id + count - 1)
        actions[action](run, ARGV[i + 4])
        -- Even a renewed lease may now end sooner than a waiter expects.
        wakes_consumers = wakes_consumers or action ~= 'acknowledge'
      else
        stale[#stale + 1] = position
      end
      id, left, position = id + count, left - count, position + count
    end
  end
  if wakes_consumers then
    wake_waiters()
  end
  return stale
end

---Replies with the milliseconds until a job is claimable, or nil if none will be, and the id of the latest signal.
function operations.outlook()
  local due = (fresh_id < next_id or call('EXISTS', ready) == 1) and now or math.huge
  for _, schedule in ipairs({ leases, retries }) do
    local run = first_run(call('ZRANGE', schedule, '0', '0'))
    due = run and math.min(due, run.due) or due
  end
  local latest = call('XREVRANGE', signal, '+', '-', 'COUNT', '1')[1]
  return { due < math.huge and math.max(due - now, 0), latest and latest[1] or '0-0' }
end

---Replies with depth, claimed, dead, age, committed and next_id.
function operations.status()
  local claimed = 0
  for _, record in ipairs(call('ZRANGEBYSCORE', leases, '(' .. text(now), '+inf')) do
    local run = parse_run(record)
    claimed = claimed + run.last - run.first + 1
  end
  local lowest = first_run(call('ZRANGE', runs, '0', '0'))
  local committed = lowest and lowest.first or fresh_id
  local oldest = entry_from(committed)
  return { depth, claimed, call('ZCARD', dead), oldest and math.max(now - oldest.at, 0) or 0, committed, next_id }
end

---Takes after and max. Replies with {id, payload, attempts, error} for each.
function operations.dead_letters()
  local found = {}
  for i, id in ipairs(call('ZRANGEBYSCORE', dead, '(' .. ARGV[2], '+inf', 'LIMIT', '0', ARGV[3])) do
    found[i] = { id, unpack(call('HMGET', letters, id .. ':payload', id .. ':attempts', id .. ':error')) }
  end
  return found
end

---@param id string
---@return integer count
local function delete_letter(id)
  call('HDEL', letters, id .. ':payload', id .. ':attempts', id .. ':error')
  return call('ZREM', dead, id)
end

---Takes the ids of dead letters. Replies with how many were moved.
function operations.retry_dead()
  go_on_without_memory()
  for i = 2, #ARGV do
    local payload = call('HGET', letters, ARGV[i] .. ':payload')
    if payload then
      add_entry(1, frame(payload))
      delete_letter(ARGV[i])
    end
  end
  return next_id - old_next_id
end

---Takes the ids of dead letters. Replies with how many were deleted.
function operations.purge_dead()
  local count = 0
  for i = 2, #ARGV do
    count = count + delete_letter(ARGV[i])
  end
  return count
end

return perform(operations[ARGV[1]])
