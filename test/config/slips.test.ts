import { load, save } from './folder.js';

const PLANS = 'plans:\n  pro: { default: 15/minute }\n';
const withSkill = (keys, url = 'http://127.0.0.1:9001/') =>
  `${PLANS}skills:\n  find:\n    url: ${url}\n    ${keys}\n`;
const withField = (schema) =>
  withSkill(`inputSchema: { type: object, properties: { a: ${schema} } }`);
const withAuth = (keys) =>
  `${withSkill('')}auth:\n  issuer: https://id.example\n  audience: gateway\n  planClaim: groups\n  ${keys}\n`;
const withLimits = (limits) =>
  withSkill('').replace('{ default: 15/minute }', `\n    default: ${limits}`);

describe('does what was meant', () => {
  test('names that look like numbers keep their spelling and their order', () => {
    const { snapshot } = load(`
      defaultPlan: 1.10
      plans: { gold: { 007: 1/day }, 2024: {}, 1.10: {}, 1.1: {}, 7: {}, true: {} }
      auth:
        { issuer: 'https://id.example', audience: a, planClaim: tier, planMap: { gold: 1.0, 7: 07 } }
      skills:
        1e3: { url: 'http://127.0.0.1/', pool: 007 }
        12:
          url: http://127.0.0.1/
          pool: 007
          inputSchema: { type: object, properties: { 01: { maximum: 5 } } }`);
    expect([...snapshot.plans.keys()]).toEqual(['gold', '2024', '1.10', '1.1', '7', 'true']);
    expect([...snapshot.skills.keys()]).toEqual(['1e3', '12']);
    expect([...snapshot.auth[0].planMap]).toEqual([
      ['gold', ['1.0']],
      ['7', ['07']],
    ]);
    expect(snapshot.skills.get('12').inputSchema.properties).toEqual({ '01': { maximum: 5 } });
  });

  test.each([
    ['read,write', ['read', 'write']],
    ['read, write', ['read', 'write']],
    ['read write', ['read', 'write']],
    ["['read,write']", ['read,write']],
  ])('requiredScopes: %s', (written, scopes) => {
    expect(load(withAuth(`requiredScopes: ${written}`)).snapshot.auth[0].requiredScopes).toEqual(
      scopes,
    );
  });

  test('query, replyHeaders and scope are lists without their brackets too', () => {
    const keys = `protocol: rest
    query: dryRun, force
    replyHeaders: ETag, Link
    oauth:
      tokenUrl: https://id.example
      clientId: gateway
      clientSecret: secret
      scope: read, write`;
    expect(load(withSkill(keys)).snapshot.skills.get('find')).toMatchObject({
      query: ['dryRun', 'force'],
      replyHeaders: ['etag', 'link'],
      oauth: { scope: ['read', 'write'] },
    });
  });

  test.each(['*first', '{ <<: *first, timeout: 5s }'])('1,000 skills may each be %s', (value) => {
    const others = Array.from({ length: 999 }, (_, index) => `  s${index}: ${value}\n`).join('');
    const file = `${PLANS}skills:\n  first: &first { url: 'http://127.0.0.1/' }\n${others}`;
    expect(load(file).snapshot.skills.size).toBe(1000);
  });

  test('a schema has numbers and booleans however it got there, and a header never', () => {
    const schema = '{ type: object, maxProperties: &pin 010, additionalProperties: false }';
    const keys = `<<: { inputSchema: ${schema} }\n    headers: { X-Pin: *pin }`;
    expect(load(withSkill(keys)).snapshot.skills.get('find')).toMatchObject({
      inputSchema: { maxProperties: 10, additionalProperties: false },
      headers: { 'x-pin': '010' },
    });
  });
});

test.each([
  [withField('{ maximum: 10,000 }'), /properties\.a\.maximum: a comma inside \{ \}/],
  [withField('{ maximum: 1,000,000, minimum: 1 }'), /a\.maximum: a comma inside/],
  [withField('{ description: A city, state or zip }'), /a\.description: a comma inside/],
  [withField('{ enum: [1,000, 2,000] }'), /enum: .* 1,000 is two items/],
  [withField('{ type: [string, null] }'), /Line 6 has null in a list of types/],
  [withAuth('planMap: { pro: paying, trial }'), /planMap\.pro: a comma inside .* a list in \[ \]/],
  [withLimits('[600/minute, 10,000/month]'), /default: .* 10,000\/month is two items/],
  [withLimits('[1,500 per day]'), /1,500 per day is two items/],
  [withLimits('[1,50 credits/day]'), /1,50 credits\/day is two items/],
  [withLimits('10,000/month'), /in digits only/],
  [withLimits('5/minute, 100/day'), /a list needs its \[ \]/],
  [withSkill('description: ${KEY:-dev}'), /takes no default value .* \$\{KEY\}/],
  [withSkill('description: ${{ secrets.KEY }}'), /one pair of braces/],
  [withSkill('description: ${IN_FILE}'), /IN_FILE is not set.*\.env, which is not read/],
  [`${PLANS}skills:\n  a: { url: http://127.0.0.1/{id} }`, /Line 4 has a \{name\}.* in quotes/],
  [withSkill('headers: { X-Key: ${KEY} }'), /Line 6 has a \{name\}/],
  [withSkill('headers:\n      X-Tenant: {caller.account}'), /Line 7 has a \{name\}/],
  [withSkill("headers: { X-Tenant: '{caller.acount}' }"), /unknown placeholder/],
  [withSkill('tags: [*]'), /Line 6 has a \* that YAML reads as an alias/],
  [
    withSkill("inputSchema: { type: object, $schema: 'http://json-schema.org/draft-03/schema#' }"),
    /draft-03.* is not supported/,
  ],
  [withSkill('timeout: 1m30s'), /one unit; for 1m30s, write 90s/],
  [withSkill('timeout: 1 hour 30 min'), /write 90m/],
  [`${withSkill('')}retention: { calls: 3 months }`, /months differ in length; .* 90d/],
  [`${withSkill('')}  "find ": { url: 'http://127.0.0.1/' }`, /skills\.find : is there twice/],
  [withSkill('tags: &loop [*loop]'), /an alias stands inside its own anchor/],
])('refusal %# names its cause', (content, message) => {
  save('IN_FILE=1\n', '.env');
  expect(() => load(content)).toThrow(message);
});

test.each([
  [withSkill('inputSchema: { type: object, requird: [a] }'), /inputSchema\.requird: is not a JSON/],
  [withField('{ items: { anyOf: [{ maxLenght: 3 }] } }'), /a\.items\.anyOf\.0\.maxLenght: is not/],
  [withField('{ type: string, enum: [1.0, 2.0] }'), /enum: YAML reads 1 as a number/],
  [withField('{ properties: { city: {} }, required: [citty] }'), /"citty" is not in properties/],
  [
    withSkill('').replace(' }', ', defualt: 1/day }'),
    /plans\.pro\.defualt: no skill uses this pool/,
  ],
  [withLimits('5 credits/day'), /default: 5 credits\/day limits nothing, because no skill/],
  [
    withSkill('cost: 6').replace(' }', ', total: 5 credits/day }'),
    /pro\.total: 5 credits\/day refuses every call of find, which may cost 6/,
  ],
  [withAuth('planMap:\n    pro: paying, trial'), /planMap\.pro: this is one value with a comma/],
  [
    withSkill('protocol: rest', 'http://127.0.0.1:80/?q=:id'),
    /url: :id is sent as it stands.*\{id\}/,
  ],
  [withSkill('', 'http://127.0.0.1/<int:id>/a'), /<int:id> is sent as it stands/],
  [withSkill('', 'http://127.0.0.1/{id}'), /url: \{id\} is sent as it stands/],
  [withSkill("headers: { X-Key: '{{key}}' }"), /x-key: \{\{key\}\} is sent as it stands/],
  [withSkill('headers: { X-Key: Bearer $QA_KEY }'), /X-Key: \$QA_KEY is used as .* \$\{QA_KEY\}/],
  [withSkill("headers: { X-Key: '%QA_KEY%' }"), /%QA_KEY% is used as it stands/],
  [withSkill('headers: { X-Key: !env QA_KEY }'), /line 6: YAML drops a tag/],
  [withSkill('description: Finds order #12 and others'), /description: the value ends at " #"/],
  [withSkill('').replace('find', 'búsqueda'), /skills\.búsqueda: many MCP clients refuse/],
])('probable slip %# loads, with a warning', (content, message) => {
  expect(load(content).warnings).toEqual([expect.stringMatching(message)]);
});

test.each([
  withField('{ enum: [100,200,300], x-order: 1, default: { requird: 1 } }'),
  withField("{ description: 'A city, state or zip', properties: { requird: {} } }"),
  withSkill('').replace(PLANS, 'plans: { free, pro: { default: 1/day }, trial }\n'),
  withAuth("planMap: { pro: ['CN=Paying,OU=Groups'] }"),
  withSkill('description: Costs $USD 5 # a comment', 'http://127.0.0.1/v1/a:find?$top=5&q=%C3%A9'),
  withSkill("headers: { X-Key: pa$WORD, X-Tenant: '{caller.account}' }"),
  withSkill('').replace(' }', ', total: 9/day }'),
  withSkill('cost: 5').replace(' }', ', total: 5 credits/day }'),
  withSkill('mcpName: find').replace('find:', 'búsqueda:'),
])('good file %# gets no warning', (content) => {
  expect(load(content).warnings).toEqual([]);
});
