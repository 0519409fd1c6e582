import { script } from './script.js';

/** Each command that the store sends or a script calls, with `key` and `channel` standing for ours. */
const NEEDED = [
  'DEL key',
  'EVAL x 1 key',
  'EVALSHA x 1 key',
  'EXISTS key',
  'GET key',
  'HDEL key x',
  'HGET key x',
  'HGETALL key',
  'HINCRBY key x 1',
  'HMGET key x',
  'HSET key x x',
  'INFO',
  'PERSIST key',
  'PEXPIRE key 1',
  'PING',
  'PTTL key',
  'PUBLISH channel x',
  'SET key x',
  'SUBSCRIBE channel',
  'TIME',
  'UNLINK key',
  'UNSUBSCRIBE',
  'XADD key * x x',
  'XRANGE key - +',
  'XTRIM key MINID 0',
];

/**
 * Finds a missing right before a script is stopped half way by it. It writes nothing, but does not say so, so that a
 * read-only replica refuses it.
 */
export const INSPECT = script(
  'allow-oom',
  `
local missing = {}
for _, command in ipairs({ ${NEEDED.map((command) => `'${command}'`).join(', ')} }) do
  for _, sample in ipairs(request.samples) do
    local words = {}
    for word in string.gmatch(command, '%S+') do words[#words + 1] = sample[word] or word end
    if not redis.acl_check_cmd(unpack(words)) then
      missing[#missing + 1] = words[1]
      break
    end
  end
end
if #missing > 0 then
  fail('NOPERM the user may not run ' .. table.concat(missing, ', ') .. ' on the keys and channels ' .. request.pattern)
end
refuseEviction()
`,
);
