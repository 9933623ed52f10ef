// The samples are model-written, in the formats of the runtimes, drivers and servers that they name.
import { showsInsides } from '../../src/upstreams/mcp/tool-errors.js';

test.each([
  'TypeError: x is not a function\n    at run (/app/dist/tool.js:12:7)',
  '{"stack":"Error: no\\n    at async file:///app/index.mjs:3:1"}',
  'Traceback (most recent call last):\n  ...\nKeyError: 3',
  '  File "/app/server.py", line 41, in call_tool',
  'java.lang.NullPointerException\n\tat com.acme.Tool.run(Tool.java:18)',
  'System.NullReferenceException: not set\n   at Acme.Tool.Run(String name)',
  'goroutine 7 [running]:\nmain.run()',
  "thread 'main' panicked at src/main.rs:4:5",
  "app/tool.rb:9:in 'run': undefined method",
  'Stack trace:\n#0 /var/www/tool.php(12): run()',
  'getaddrinfo ENOTFOUND billing',
  'Error executing tool ask: [Errno 111] Connection refused',
  'Error executing tool ask: RetryError[<Future state=finished raised ConnectionError>]',
  'Error executing tool ask: All connection attempts failed',
  'Get "https://example.com": dial tcp: lookup example.com: no such host',
  'Error: fetch failed',
  'No answer from 10.0.3.17.',
  'No answer from [fd12:3456::1]:8443',
  "Server error '502 Bad Gateway' for url 'http://billing:8000/v1'",
  'orders.prod.svc.cluster.local is down',
  'ip-10-0-3-17.ec2.internal is down',
  'Cannot open /var/run/docker.sock',
  'Bad URL postgresql+asyncpg://db.example.com/shop',
  'Cannot reach https://app:hunter2@example.com',
  'Server=example.com;User Id=sa;Password=hunter2;',
  'password authentication failed for user "app"',
  'relation "users" does not exist',
  'column t.b does not exist',
  'function nope(integer) does not exist',
  'table t has no column named z',
  'duplicate key value violates unique constraint "users_pkey"',
  "1146 (42S02): Table 'shop.users' doesn't exist",
  'Database error: no such table: users',
  'E11000 duplicate key error collection: shop.users',
  'ORA-00942: table or view does not exist',
])('%j is hidden', (words) => expect(showsInsides(words)).toBe(true));

test.each([
  'ENOENT: no such file notes.txt',
  "ENOENT: no such file or directory, open '/srv/public/.env.local'",
  "[Errno 2] No such file or directory: 'settings.local.json'",
  'Access denied - path outside allowed directories: /etc/hosts not in /srv/public',
  'MCP error -32602: Input validation error: Invalid input: expected number, received string at a',
  '1 validation error for add\na\n  Field required\n    See https://errors.pydantic.dev/2.11/v/missing',
  'Expected at least 3 items (got 2)',
  'Failed to fetch https://example.com:8443/a - status code 404',
  'The room is taken at 10:30, and at 10:30:15 on 2027-01-02T10:30:00Z',
  'Version 1.2.3.4 is unknown; try v10.0.0.1, version 10.1.2.3 or 10.0.19041.1',
  '8.8.8.8 and 2001:db8::1 are not in the zone',
  'Unexpected token at line 3, column 5',
  'Entity with name Ada not found',
  'Column "price" is missing from the sheet',
  'The password must have 12 characters',
  'No verse at John 3:16 (KJV)',
  'Unknown type std::vector in module app.internal.models',
])('%j is shown', (words) => expect(showsInsides(words)).toBe(false));

// A pattern that took quadratic time would need many minutes for one of these.
test.each(['a', ' ', '1.', 'at /', 'at a.', '://a'])('a long run of %j is checked', (piece) => {
  expect(showsInsides(piece.repeat(500_000 / piece.length))).toBe(false);
});
